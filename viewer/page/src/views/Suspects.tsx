// What grew most, or is largest: who holds it, and where it was allocated.

import { frameName, frames, shortPlace, types } from "../data/report";
import type { Suspect } from "../data/schema";
import { counted, pathText, size, sizeInBlocks, snapshotName } from "../model/format";
import {
  type Amounts,
  type Lens,
  NO_FILTERS,
  forHolders,
  matches,
  searchText,
  sumAmounts,
  whyEmpty,
  withoutFilters,
} from "../model/lens";
import { href } from "../model/route";
import { type SiteRow, isOfTwoBuilds, matchesFrame, siteRows } from "../model/stacks";
import { opensType } from "../model/types";
import { Change } from "../ui/figures";
import { Card, Code, FrameText, PathText } from "../ui/parts";
import { lostRows } from "./Retention";

const MAX_CYCLES = 3;
const MAX_SITES = 5;

export function Suspects({ lens }: { lens: Lens }) {
  const { base } = lens;
  const aside = base
    ? `What grew from ${snapshotName(base)} to ${snapshotName(lens.snapshot)}`
    : `What is largest in ${snapshotName(lens.snapshot)}`;
  return (
    <Card title="Top suspects" aside={<bdi>{aside}</bdi>}>
      <div class="suspects">
        <div>
          <Holders lens={lens} />
          {lens.heap.hasReferences && <Lost lens={lens} />}
        </div>
        <div>
          <Sites lens={lens} />
        </div>
      </div>
    </Card>
  );
}

/** With its cycles, or the lines that allocate their parts would look like unrelated leaks. */
function Lost({ lens }: { lens: Lens }) {
  const lost = sumAmounts(lostRows(forHolders(lens)));
  if (lost.blocks === 0) return null;
  const cycles = lens.heap.cycles.filter((cycle) => cycle.isLost !== false).slice(0, MAX_CYCLES);
  return (
    <a class="suspect" href={href({ view: "retention" })}>
      <b class="amount up">{size(lost.bytes)}</b>
      <span>
        {lens.snapshot.provesLoss ? "Lost" : "No holder found"}: {counted(lost.blocks, "block")} that nothing leads to
        {lens.base && ", new or old"}
      </span>
      {cycles.map((cycle) => (
        <span key={cycle.ring} class="second" title={cycle.ring}>
          {size(cycle.bytes)} in {counted(cycle.count, "cycle")}
          {lens.filter && " of all threads and scopes"}: <PathText text={cycle.ring} />
        </span>
      ))}
    </a>
  );
}

function Holders({ lens }: { lens: Lens }) {
  const { suspects, hasReferences } = lens.heap;
  const known =
    suspects.find((group) => group.base === (lens.base?.index ?? null)) ??
    suspects.find((group) => group.base === null);
  const list = known?.list.filter((suspect) => matches(searchText(), suspect.collection, pathText(suspect.path))) ?? [];
  const isGrowth = typeof known?.base === "number";
  const opens = ({ collection }: Suspect) => {
    const type = types().findIndex(({ name }) => name === collection.replace(/\?$/, ""));
    return href({
      ...NO_FILTERS,
      ...(type < 0 ? { view: "retention" } : { ...opensType(withoutFilters(lens), type), pane: "paths" }),
    });
  };
  return (
    <>
      <h3>
        {lens.base && !isGrowth && hasReferences ? "Largest holders" : "Held by"}
        {lens.filter && hasReferences && ", in all threads and scopes"}
      </h3>
      {!hasReferences && (
        <p class="hint">
          To see who holds the memory, take snapshots with <code>Capture::new().references(true)</code>.
        </p>
      )}
      {hasReferences && list.length === 0 && (
        <p class="hint">{whyEmpty(undefined, isGrowth ? "No holder grew." : "No holder stands out.")}</p>
      )}
      {list.map((suspect, at) => (
        <a key={at} class="suspect" href={opens(suspect)}>
          <b class="amount">
            {suspect.growth === null ? size(suspect.bytes) : <Change value={suspect.growth} format={size} />}
          </b>
          <span>
            <Code text={suspect.collection} /> <span class="place">holds {sizeInBlocks(suspect)}</span>
          </span>
          <span class="second" title={pathText(suspect.path)}>
            <PathText text={suspect.path} />
          </span>
        </a>
      ))}
    </>
  );
}

/** The library function that a line called most, with its part if the line called others too. */
function Through({ row, weight }: { row: SiteRow; weight: (amounts: Amounts) => number }) {
  const live = [...row.calls].filter(([, amounts]) => amounts.blocks > 0);
  const [name, amounts] = live.sort(([, one], [, other]) => weight(other) - weight(one)).at(0) ?? ["", row];
  if (name === "") return null;
  return (
    <>
      , {live.length > 1 && `of which ${size(amounts.bytes)} `}through <Code text={name} />
    </>
  );
}

function Sites({ lens }: { lens: Lens }) {
  const [search, weight] = [searchText(), (row: Amounts) => (lens.base ? row.bytesChange : row.bytes)];
  const sites = siteRows(lens)
    .filter((row) => weight(row) > 0 && (matchesFrame(search, row.frame) || matches(search, ...row.calls.keys())))
    .sort((one, other) => weight(other) - weight(one));
  // Between builds a row is a function. Without debug info there is no line.
  const searchFor = (frame: number) =>
    isOfTwoBuilds(lens) || frames().line[frame] === 0 ? frameName(frame) : shortPlace(frame);
  const opens = ({ frame }: SiteRow) =>
    href({
      view: "stacks",
      form: "bottom-up",
      measure: lens.base ? "change" : null,
      code: null,
      q: frame === undefined ? null : searchFor(frame),
    });
  return (
    <>
      <h3>Allocated in</h3>
      {sites.length === 0 && (
        <p class="hint">
          {search === "" && lens.base
            ? `No site grew${lens.filter ? " under these filters" : ""}.`
            : whyEmpty(lens, "No block is live.")}
        </p>
      )}
      {sites.slice(0, MAX_SITES).map((row, at) => (
        <a key={at} class="suspect" href={opens(row)}>
          <b class="amount">{lens.base ? <Change value={row.bytesChange} format={size} /> : size(row.bytes)}</b>
          <FrameText frame={row.frame} />
          <span class="second">
            {sizeInBlocks(row)}
            <Through row={row} weight={weight} />
          </span>
        </a>
      ))}
    </>
  );
}
