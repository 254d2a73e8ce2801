// The Rust heap, the named heaps and native allocations, side by side.

import type { HeapData } from "../data/schema";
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
        />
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
              <Missing title="No native allocations" how="heaplens::track_native!();">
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
