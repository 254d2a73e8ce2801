// Async tasks: where they are parked, what they hold, and which can never be woken.

import { unpack } from "../data/packed";
import type { ReportSnapshot, TaskGroupData, TasksData } from "../data/schema";
import { withDistinctions } from "../model/distinctions";
import { TICK, count, counted, pathText, size, span } from "../model/format";
import { type Lens, matches, searchText, whyEmpty } from "../model/lens";
import { recent, sum } from "../model/memo";
import { adjust, parameter } from "../model/route";
import { Details } from "../ui/Details";
import { changeColumn, figureColumn, present } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Code, Distinguished, Missing, NoReferences, Note, Tag } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";

interface Row extends TaskGroupData {
  change: number;
  distinctions: string[];
}

const tasksOf = recent((snapshot: ReportSnapshot | undefined) =>
  snapshot?.tasks ? unpack(snapshot.tasks) : undefined,
);
const stateOf = (group: TaskGroupData) => (group.isStuck ? "can never be woken" : group.state);

const linesOf = ({ details, allDetails }: TaskGroupData) =>
  [...details, ...allDetails].flatMap(({ label, lines }) => lines.map((line) => `${label} ${pathText(line).trim()}`));

/** The groups of the snapshot, and then those that only its base has. */
const rowsOf = recent((tasks: TasksData, before: TasksData | undefined): Row[] => {
  const rows = new Map(tasks.groups.map((group) => [group.key, { ...group, change: group.count }]));
  for (const group of before?.groups ?? []) {
    const row = rows.get(group.key) ?? { ...group, count: 0, bytes: 0, oldest: 0, change: 0 };
    rows.set(group.key, { ...row, change: row.change - group.count });
  }
  return withDistinctions([...rows.values()], (row) => `${row.name} ${stateOf(row)}`, linesOf);
});

const OLDEST: Column<Row> = {
  id: "oldest",
  title: "Oldest",
  width: 104,
  isNumber: true,
  sortBy: (row) => row.oldest,
  cell: (row) => (row.count === 0 ? "–" : row.oldest === 0 ? `under ${span(TICK)}` : span(row.oldest)),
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
  const [search, all] = [searchText(), rowsOf(tasks, before)];
  const rows = all.filter((row) => matches(search, row.name, row.state, stateOf(row), ...linesOf(row)));
  const places = new Map(all.map((row, at) => [row.key, at]));
  const columns = present<Column<Row>>(
    {
      id: "name",
      title: "Task",
      sortBy: (row) => row.name,
      cell: (row) => <Distinguished name={row.name} distinctions={row.distinctions} />,
    },
    {
      id: "state",
      title: "State",
      hint: "First those that can never be woken, and then the largest",
      width: 190,
      isMain: true,
      sortBy: (row) => places.get(row.key) ?? 0,
      cell: (row) => (row.isStuck ? <Tag tone="bad">{stateOf(row)}</Tag> : stateOf(row)),
    },
    { ...figureColumn<Row>("count", "Count", count, (row) => row.count), isMain: true },
    before && changeColumn("change", "Count change", count, (row) => row.change),
    figureColumn("bytes", "Retained", size, (row) => row.bytes),
    OLDEST,
  );
  const sorting = { parameter: "sort", usual: "state" };
  const selected = rows.find((row) => String(row.key) === parameter("task")) ?? sorted(rows, columns, sorting).at(0);
  const total = counted(
    sum(rows, (row) => row.count),
    "task",
  );
  return (
    <>
      {tasks.notes.map((text) => (
        <Note key={text}>{`Note: ${text}`}</Note>
      ))}
      {lens.base && !before && <Note>The other snapshot has no tasks to compare to.</Note>}
      <Card title="Tasks" class="fill" aside={lens.filter ? `${total}, in all threads and scopes` : total}>
        <Grid
          label="Tasks"
          rows={rows}
          columns={columns}
          keyOf={(row) => row.key}
          sorting={sorting}
          selected={selected?.key}
          onSelect={(row) => adjust({ task: row.key })}
          empty={whyEmpty(undefined, "No async task was found.")}
        />
      </Card>
      {selected && (
        <Details
          title={selected.count > 0 ? "Selected tasks" : "Selected tasks, in the other snapshot"}
          name={<Code text={selected.name} />}
          chosen={parameter("task")}
          entries={(lens.justMyCode ? selected.details : selected.allDetails).map(({ label, lines }) => [
            label,
            <span class="code">{pathText(lines.join("\n"))}</span>,
          ])}
        />
      )}
    </>
  );
}
