// The Rust heap, the named heaps and native allocations, side by side.

import type { HeapData, ReportSnapshot } from "../data/schema";
import { bottomUp } from "../model/calls";
import { size } from "../model/format";
import { type Amounts, type Lens, searchText, totalOf } from "../model/lens";
import { go, href } from "../model/route";
import { searched, stackWeights } from "../model/stacks";
import { CallTree } from "../ui/CallTree";
import { Figure, amountColumns } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Missing, Note, Tag } from "../ui/parts";
import type { Column } from "../ui/sorting";
import { memoryOf } from "./Memory";

const NATIVE = "native";

interface Row extends Amounts {
  index: number;
  heap: HeapData;
}

function poolColumn(id: "cachedBytes" | "reservedBytes", title: string, hint: string): Column<Row> {
  const cell = ({ heap: { [id]: bytes } }: Row) =>
    bytes === null ? <span class="faint">–</span> : <Figure value={bytes} format={size} />;
  return { id, title, hint, width: 104, isNumber: true, sortBy: (row) => row.heap[id] ?? -1, cell };
}

/** Why the overview, which has the allocator's figures, gives a heap another size. */
function differences({ memory, heaps }: ReportSnapshot): string[] {
  const counters = memory ? memoryOf(memory).counters : {};
  const rust = heaps.at(1) ?? heaps[0];
  const native = heaps.slice(2).find((heap) => heap.name === NATIVE);
  const reasons: [string, HeapData | undefined, number | undefined, string][] = [
    [
      "Rust heap",
      rust,
      counters.heap_bytes,
      heaps.length > 1
        ? "it includes the blocks that named heaps hand out or cache"
        : "it counts the whole process, and this snapshot lists or samples a part",
    ],
    [
      "native heap",
      native,
      counters.native_bytes,
      "it is all that `malloc` has in use besides Rust’s blocks, with its headers and what was not recorded",
    ],
  ];
  return reasons.flatMap(([title, heap, bytes, why]) =>
    heap && bytes !== undefined && bytes !== heap.bytes
      ? [`The overview gives ${size(bytes)} for the ${title}: ${why}.`]
      : [],
  );
}

export function Heaps({ lens }: { lens: Lens }) {
  const { snapshot, base } = lens;
  const rows = snapshot.heaps.map((heap, index): Row => ({
    index,
    heap,
    ...totalOf({ ...lens, heap, baseHeap: base?.heaps[index] }),
  }));
  const columns: Column<Row>[] = [
    {
      id: "name",
      title: "Heap",
      sortBy: (row) => row.index,
      cell: ({ heap, index }) => (
        <>
          <bdi>{heap.name}</bdi>
          {index === 1 && <Tag>Rust’s allocator</Tag>}
          {index > 1 && heap.name === NATIVE && <Tag>C and C++</Tag>}
          {heap.misuse.length > 0 && <Tag tone="bad">misused</Tag>}
        </>
      ),
    },
    ...amountColumns<Row>(lens),
    poolColumn("cachedBytes", "Cached", "Held by the heap, and not handed out"),
    poolColumn("reservedBytes", "Reserved", "Handed out and cached together"),
  ];
  const named = snapshot.heaps.slice(2).map((heap) => heap.name);
  const stacks = searched(stackWeights(lens, undefined, false), lens.justMyCode, searchText());
  const chosen = (row: Row) => ({ heap: row.index === 0 ? null : row.heap.name });
  return (
    <>
      <Card title="Heaps" aside="Every view shows the selected one" class="short">
        <Grid
          label="Heaps"
          rows={rows}
          columns={columns}
          keyOf={(row) => row.index}
          sorting={{ parameter: "sort", usual: "name" }}
          selected={lens.heapIndex}
          onSelect={(row) => go(chosen(row))}
          onOpen={(row) => go({ view: "types", ...chosen(row) })}
          empty="This snapshot has no heap."
        />
        {differences(snapshot).map((text) => (
          <Note key={text}>{text}</Note>
        ))}
        {lens.filter && named.length > 0 && <Note>Cached and reserved bytes are of all threads and scopes.</Note>}
      </Card>
      {(!named.includes(NATIVE) || named.length < 2) && (
        <div class="halves">
          {named.every((name) => name === NATIVE) && (
            <div class="card">
              <Missing
                title="No named heaps"
                how={'#[heaplens::allocator(heap = "buffers")]\n#[heaplens::deallocator(heap = "buffers")]'}
              >
                To see what a pool or an arena hands out, mark its two functions:
              </Missing>
            </div>
          )}
          {!named.includes(NATIVE) && (
            <div class="card">
              <Missing title="Native allocations are not recorded" how="heaplens::track_native!();">
                To record what C and C++ code allocates, add this beside the tracker:
              </Missing>
            </div>
          )}
        </div>
      )}
      <Card
        title="Allocation stacks"
        class="fill"
        aside={
          <>
            <bdi>{lens.heap.name}</bdi>
            <a href={href({ view: "types" })}>Show its types</a>
          </>
        }
      >
        {lens.heap.misuse.map((text) => (
          <Note key={text}>{text}</Note>
        ))}
        <CallTree key={lens.heapIndex} lens={lens} calls={bottomUp(stacks, lens.justMyCode)} />
      </Card>
    </>
  );
}
