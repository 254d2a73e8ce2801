// The snapshots, each with its change from the one before.

import { report } from "../data/report";
import type { ReportSnapshot } from "../data/schema";
import { type Format, count, dateAndTime, duration, size } from "../model/format";
import { type Amounts, type Lens, matches, searchText, totalOf } from "../model/lens";
import { type Changes, go, href } from "../model/route";
import { showsSnapshot } from "../model/runs";
import { Change, Figure, present, textColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Tag } from "../ui/parts";
import type { Column } from "../ui/sorting";

interface Row extends Amounts {
  snapshot: ReportSnapshot;
}

/** The first type is the one that has most to do with the figure: for a fall, the one that fell most. */
function opens(row: Row, measure: keyof Amounts): Changes {
  const [base, order] = [measure.endsWith("Change") ? null : "none", row[measure] < 0 ? "" : "-"];
  return { view: "types", snapshot: row.snapshot.index + 1, base, sort: order + measure };
}

function measureColumns(id: "bytes" | "blocks", title: string, format: Format): Column<Row>[] {
  const change = `${id}Change` as const;
  return [
    {
      id,
      title,
      width: 104,
      isMain: id === "bytes",
      isNumber: true,
      sortBy: (row) => row[id],
      cell: (row) => (
        <a href={href(opens(row, id))}>
          {row.snapshot.isEstimate && "≈ "}
          <Figure value={row[id]} format={format} />
        </a>
      ),
    },
    {
      id: change,
      title: `${title} change`,
      width: 128,
      isMain: id === "bytes",
      isNumber: true,
      hint: "From the snapshot before",
      sortBy: (row) => (row.snapshot.previous === null ? 0 : row[change]),
      cell: (row) =>
        row.snapshot.previous === null ? (
          <span class="change faint">–</span>
        ) : (
          <a class="quiet" href={href(opens(row, change))}>
            <Change value={row[change]} format={format} />
          </a>
        ),
    },
  ];
}

const processOf = (snapshot: ReportSnapshot) => `${snapshot.program ?? "pid"} ${snapshot.processId}`;
const tagsOf = (snapshot: ReportSnapshot) =>
  present(snapshot.heaps[0].hasReferences && "references", snapshot.isEstimate && "sampled");

export function SnapshotTable({ lens, class: look }: { lens: Lens; class?: string }) {
  const search = searchText();
  const hasManyRuns = report.snapshots.some((snapshot) => snapshot.run !== lens.snapshot.run);
  const rows = report.snapshots
    .filter((snapshot) =>
      matches(
        search,
        snapshot.label,
        snapshot.file,
        dateAndTime(snapshot.time),
        ...tagsOf(snapshot),
        hasManyRuns ? processOf(snapshot) : null,
      ),
    )
    .map((snapshot): Row => {
      const baseHeap =
        snapshot.previous === null ? undefined : report.snapshots[snapshot.previous].heaps[lens.heapIndex];
      return { snapshot, ...totalOf({ ...lens, heap: snapshot.heaps[lens.heapIndex], baseHeap }) };
    });
  const columns = present<Column<Row>>(
    { id: "number", title: "#", width: 48, sortBy: (row) => row.snapshot.index, cell: (row) => row.snapshot.index + 1 },
    {
      id: "time",
      title: "Time",
      width: 176,
      sortBy: (row) => row.snapshot.time,
      cell: (row) => dateAndTime(row.snapshot.time),
    },
    {
      id: "uptime",
      title: "Into the run",
      width: 112,
      isNumber: true,
      sortBy: (row) => row.snapshot.uptime,
      cell: (row) => duration(row.snapshot.uptime),
    },
    {
      id: "label",
      title: "Label",
      sortBy: (row) => row.snapshot.label ?? row.snapshot.file,
      cell: ({ snapshot }) => (
        <span title={`${snapshot.file}\nCovers ${snapshot.coverage}`}>
          <bdi class={snapshot.label === null ? "faint" : undefined}>{snapshot.label ?? snapshot.file}</bdi>
          {tagsOf(snapshot).map((tag) => (
            <Tag key={tag}>{tag}</Tag>
          ))}
        </span>
      ),
    },
    hasManyRuns && textColumn("process", "Process", ({ snapshot }) => processOf(snapshot), 190),
    ...measureColumns("blocks", "Blocks", count),
    ...measureColumns("bytes", "Bytes", size),
  );
  return (
    <Card title="Snapshots" class={look} aside="A value opens its snapshot, and a change opens the diff">
      <Grid
        label="Snapshots"
        rows={rows}
        columns={columns}
        keyOf={(row) => row.snapshot.index}
        sorting={{ parameter: "sort", usual: "number" }}
        selected={lens.snapshot.index}
        onSelect={(row) => go(showsSnapshot(row.snapshot))}
        empty="Nothing matches the search."
        onOpen={(row) => go(opens(row, row.snapshot.previous === null ? "bytes" : "bytesChange"))}
      />
    </Card>
  );
}
