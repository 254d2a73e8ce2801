// One block: its value, the stack that allocated it, what holds it and what it refers to.

import { useLayoutEffect, useRef } from "preact/hooks";

import { excerpts, frameName, framePlace, frames, owners, report, shortPlace } from "../data/report";
import { BlockState } from "../data/schema";
import { counted, duration, size } from "../model/format";
import {
  type Neighbour,
  address,
  blocksOf,
  holdText,
  kindText,
  previewsOf,
  referenced,
  referrers,
  retained,
  typeName,
} from "../model/instances";
import { type Lens, NO_FILTERS } from "../model/lens";
import { go, href } from "../model/route";
import { framesOfStack, siteOf } from "../model/stacks";
import { Figure, present } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Code, NoReferences, Tag } from "../ui/parts";
import type { Column } from "../ui/sorting";

interface Props {
  lens: Lens;
  block: number;
}

export function InstancePanel({ lens, block }: Props) {
  const { heap, snapshot } = lens;
  const [blocks, { graph }] = [blocksOf(heap), heap.instances];
  const [owner, hold, held] = [owners()[blocks.owner[block]], blocks.hold[block], retained(heap, block)];
  const panel = useRef<HTMLElement>(null);
  // In a narrow window it is below the list.
  useLayoutEffect(() => {
    panel.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const facts = present<[string, string]>(
    ["Address", address(heap, block)],
    ["Size", size(blocks.size[block])],
    held !== undefined && ["Retained size", size(held)],
    ["Age", duration(blocks.age[block] / 1000)],
    ["Generation", snapshot.generations[blocks.generation[block]].name],
    ["Survived", counted(blocks.survived[block], "snapshot")],
    ["Thread", threadText(owner.thread ?? "", blocks.thread[block])],
    ["Scope", owner.scope ?? ""],
  );
  return (
    <aside ref={panel} class="card instance" aria-label="Instance">
      <header>
        <h2>
          <Code text={typeName(heap, block)} />
        </h2>
        {hold > BlockState.Held && (
          <Tag tone={hold >= BlockState.LostDirectly ? "bad" : undefined}>{holdText(lens, hold)}</Tag>
        )}
        <a class="close" href={href({ instance: null })} aria-label="Close the instance">
          ×
        </a>
      </header>
      <div class="scrolls" tabIndex={0} role="group" aria-label="About the instance">
        <dl class="facts">
          {facts.map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd title={value}>{value}</dd>
            </div>
          ))}
        </dl>
        <h3>Value</h3>
        <Value lens={lens} block={block} />
        <h3>Allocation stack</h3>
        <Stack lens={lens} stack={blocks.stack[block]} />
        {graph ? (
          <>
            <Neighbours
              lens={lens}
              title="Paths to root"
              rows={referrers(lens, graph, block)}
              empty="Nothing refers to it."
            />
            <Neighbours
              lens={lens}
              title="Referenced objects"
              rows={referenced(lens, graph, block)}
              empty="It refers to no block."
            />
          </>
        ) : (
          <NoReferences />
        )}
      </div>
    </aside>
  );
}

function threadText(name: string, id: number): string {
  return id === 0 || name === `thread ${id}` ? name : `${name} (${id})`;
}

function Value({ lens, block }: Props) {
  const preview = previewsOf(lens.heap).at(block);
  if (typeof preview === "string") return <pre class="value">{preview}</pre>;
  if (lens.snapshot.hasContents && report.withContents) return <p class="hint">This block has no preview.</p>;
  return (
    <p class="hint">
      Values may hold secrets. To see them,{" "}
      {!lens.snapshot.hasContents && (
        <>
          capture with <code>contents(true)</code> and{" "}
        </>
      )}
      pass <code>--contents</code> to <code>cargo heaplens report</code>.
    </p>
  );
}

function Stack({ lens, stack }: { lens: Lens; stack: number }) {
  const site = siteOf(stack);
  const shown = present(lens.justMyCode && site.call, ...framesOfStack(stack, lens.justMyCode));
  if (shown.length === 0) return <p class="hint">Its stack could not be unwound.</p>;
  return (
    <ol class="stack" tabIndex={0} aria-label="Allocation stack">
      {shown.map((frame, at) => (
        <li key={at}>
          <div class={frames().isOwn[frame] === 1 ? "frame" : "frame foreign"}>
            <Code text={frameName(frame)} />
            <span class="place" title={framePlace(frame)}>
              {shortPlace(frame)}
            </span>
          </div>
          <Source frame={frame} isInnermost={at === shown.indexOf(site.frame ?? -1)} />
        </li>
      ))}
    </ol>
  );
}

/** The lines around the innermost of the user's frames, and one line for each other. */
function Source({ frame, isInnermost }: { frame: number; isInnermost: boolean }) {
  const [excerpt, line] = [excerpts()[frame], frames().line[frame]];
  if (!excerpt) return null;
  const lines = excerpt.lines
    .map((text, at) => ({ text, number: excerpt.first + at }))
    .filter((shown) => isInnermost || shown.number === line);
  const indent = Math.min(...lines.map(({ text }) => (text.trim() === "" ? Infinity : text.search(/\S/))));
  return (
    <pre class="source">
      {lines.map(({ text, number }) => (
        <div key={number} class={isInnermost && number === line ? "here" : undefined}>
          <span class="line">{number}</span>
          {text.slice(indent)}
        </div>
      ))}
    </pre>
  );
}

function Neighbours({ lens, title, rows, empty }: { lens: Lens; title: string; rows: Neighbour[]; empty: string }) {
  const { heap } = lens;
  const target = (block: number) => ({
    type: blocksOf(heap)[lens.typeColumn][block],
    instance: address(heap, block),
    q: null,
    generation: null,
    ...(lens.filter?.[blocksOf(heap).owner[block]] === false ? NO_FILTERS : {}),
  });
  const columns: Column<Neighbour>[] = [
    {
      id: "name",
      title,
      cell: (row) => (
        <>
          {row.role === "remark" && <span class="faint">{row.text}</span>}
          {row.role === "root" && <Tag tone="good">root</Tag>}
          {row.role === "root" && <Code text={row.text} />}
          {row.block !== undefined && (
            <a class="quiet" tabIndex={-1} href={href(target(row.block))}>
              <Code text={row.text} />
            </a>
          )}
          {kindText(row.kind) !== undefined && <Tag>{kindText(row.kind)}</Tag>}
          {row.block !== undefined && (
            <span class="detail code preview">{previewsOf(heap).at(row.block) ?? address(heap, row.block)}</span>
          )}
        </>
      ),
    },
    {
      id: "retained",
      title: "Retained",
      width: 84,
      isNumber: true,
      cell: ({ block }) => block !== undefined && <Figure value={retained(heap, block) ?? 0} format={size} />,
    },
  ];
  return (
    <Grid
      label={title}
      rows={rows}
      columns={columns}
      keyOf={(row) => row.key}
      childrenOf={(row) => row.next()}
      startsOpen={(row, _, depth) => row.isBest === true && depth < 40}
      onOpen={({ block }) => block !== undefined && go(target(block))}
      empty={empty}
    />
  );
}
