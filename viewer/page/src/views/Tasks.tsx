// Async tasks: where they are parked, what they hold, and which can never be woken.

import { unpack } from "../data/packed";
import type { ReportSnapshot, TaskGroupData } from "../data/schema";
import { count, counted, duration, pathText, size } from "../model/format";
import { type Lens, matches, searchText } from "../model/lens";
import { adjust, parameter } from "../model/route";
import { Change, Figure } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Code, Missing, NoReferences, Note, Tag } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";

interface Row extends TaskGroupData {
  change: number;
}

const tasksOf = (snapshot: ReportSnapshot | undefined) => (snapshot?.tasks ? unpack(snapshot.tasks) : undefined);

/** The groups of the snapshot, and then those that only its base has. */
function rowsOf(groups: TaskGroupData[], before: TaskGroupData[]): Row[] {
  const rows = new Map(groups.map((group): [number, Row] => [group.key, { ...group, change: group.count }]));
  for (const group of before) {
    const row = rows.get(group.key) ?? { ...group, count: 0, bytes: 0, oldest: 0, change: 0 };
    rows.set(group.key, { ...row, change: row.change - group.count });
  }
  return [...rows.values()];
}

function figure(id: "count" | "bytes" | "oldest", title: string, format: (value: number) => string): Column<Row> {
  const cell = (row: Row) => <Figure value={row[id]} format={format} />;
  return { id, title, width: 104, isNumber: true, isMain: id === "count", sortBy: (row) => row[id], cell };
}

const CHANGE: Column<Row> = {
  id: "change",
  title: "Count change",
  width: 120,
  isNumber: true,
  sortBy: (row) => row.change,
  cell: (row) => <Change value={row.change} format={count} />,
};

export function Tasks({ lens }: { lens: Lens }) {
  const [tasks, before] = [tasksOf(lens.snapshot), tasksOf(lens.base)];
  if (!tasks) {
    return (
      <div class="card fill">
        {lens.heap.hasReferences ? (
          <Missing title="This snapshot has no tasks">It was saved by a heaplens that did not read them.</Missing>
        ) : (
          <NoReferences />
        )}
      </div>
    );
  }
  const [search, all] = [searchText(), rowsOf(tasks.groups, before?.groups ?? [])];
  const rows = all.filter((row) => matches(search, row.name, ...row.allDetails.flatMap((it) => it.lines)));
  const places = new Map(all.map((row, at) => [row.key, at]));
  const columns: Column<Row>[] = [
    { id: "name", title: "Task", sortBy: (row) => row.name, cell: (row) => <Code text={row.name} /> },
    {
      id: "state",
      title: "State",
      hint: "First those that can never be woken, and then the largest",
      width: 160,
      isMain: true,
      sortBy: (row) => places.get(row.key) ?? 0,
      cell: (row) => (row.isStuck ? <Tag tone="bad">can never be woken</Tag> : row.state),
    },
    figure("count", "Count", count),
    ...(before ? [CHANGE] : []),
    figure("bytes", "Retained", size),
    figure("oldest", "Oldest", duration),
  ];
  const sorting = { parameter: "sort", usual: "state" };
  const selected = rows.find((row) => String(row.key) === parameter("task")) ?? sorted(rows, columns, sorting).at(0);
  const total = counted(
    rows.reduce((sum, row) => sum + row.count, 0),
    "task",
  );
  return (
    <>
      {tasks.notes.map((text) => (
        <Note key={text}>{`Note: ${text}`}</Note>
      ))}
      <Card title="Tasks" class="fill" aside={lens.filter ? `${total}, in all threads and scopes` : total}>
        <Grid
          label="Tasks"
          rows={rows}
          columns={columns}
          keyOf={(row) => row.key}
          sorting={sorting}
          selected={selected?.key}
          onSelect={(row) => adjust({ task: row.key })}
          empty={search === "" ? "No async task was found." : "Nothing matches the search."}
        />
      </Card>
      {selected && (
        <Card
          title={selected.count > 0 ? "Where it waits" : "Where it waited in the other snapshot"}
          aside={<Code text={selected.name} />}
        >
          <dl class="task" tabIndex={0}>
            {(lens.justMyCode ? selected.details : selected.allDetails).map(({ label, lines }) => (
              <div key={label}>
                <dt>{label}</dt>
                <dd class="code">{pathText(lines.join("\n"))}</dd>
              </div>
            ))}
          </dl>
        </Card>
      )}
    </>
  );
}
