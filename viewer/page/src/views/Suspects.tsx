// What grew most, or is largest: who holds it, and where it was allocated.

import { frameName, framePlace, types } from "../data/report";
import type { Suspect } from "../data/schema";
import { counted, size, sizeInBlocks, snapshotName } from "../model/format";
import { type Lens, forHolders, matches, opensType, searchText, sumAmounts } from "../model/lens";
import { href } from "../model/route";
import { type SiteRow, siteRows } from "../model/stacks";
import { Change } from "../ui/figures";
import { Card, Code, FrameText, PathText } from "../ui/parts";
import { lostRows } from "./Retention";

const MAX_SITES = 5;

export function Suspects({ lens }: { lens: Lens }) {
  const { base, heap } = lens;
  const aside = base
    ? `What grew from ${snapshotName(base)} to ${snapshotName(lens.snapshot)}`
    : `What is largest in ${snapshotName(lens.snapshot)}`;
  const lost = sumAmounts(heap.hasReferences ? lostRows(forHolders(lens)) : []);
  return (
    <Card title="Top suspects" aside={<bdi>{aside}</bdi>}>
      <div class="suspects">
        <div>
          <Holders lens={lens} />
          {lost.blocks > 0 && (
            <a class="suspect" href={href({ view: "retention" })}>
              <b class="amount up">{size(lost.bytes)}</b>
              <span>
                {lens.snapshot.provesLoss ? "Lost" : "No holder found"}: {counted(lost.blocks, "block")} that nothing
                leads to
              </span>
            </a>
          )}
        </div>
        <div>
          <Sites lens={lens} />
        </div>
      </div>
    </Card>
  );
}

function Holders({ lens }: { lens: Lens }) {
  const { suspects, hasReferences } = lens.heap;
  const known =
    suspects.find((group) => group.base === (lens.base?.index ?? null)) ??
    suspects.find((group) => group.base === null);
  const list = known?.list.filter((suspect) => matches(searchText(), suspect.path)) ?? [];
  const isGrowth = typeof known?.base === "number";
  const opens = ({ collection }: Suspect) => {
    const type = types().findIndex(({ name }) => name === collection.replace(/\?$/, ""));
    return href(type < 0 ? { view: "retention" } : { ...opensType(type), pane: "paths" });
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
        <p class="hint">{isGrowth ? "No holder grew." : "No holder stands out."}</p>
      )}
      {list.map((suspect, at) => (
        <a key={at} class="suspect" href={opens(suspect)}>
          <b class="amount">
            {suspect.growth === null ? size(suspect.bytes) : <Change value={suspect.growth} format={size} />}
          </b>
          <span>
            <Code text={suspect.collection} /> <span class="place">holds {sizeInBlocks(suspect)}</span>
          </span>
          <span class="second" title={suspect.path}>
            <PathText text={suspect.path} />
          </span>
        </a>
      ))}
    </>
  );
}

function Sites({ lens }: { lens: Lens }) {
  const [search, weight] = [searchText(), (row: SiteRow) => (lens.base ? row.bytesChange : row.bytes)];
  const isFound = ({ frame }: SiteRow) =>
    search === "" || (frame !== undefined && matches(search, frameName(frame), framePlace(frame)));
  const sites = siteRows(lens)
    .filter((row) => weight(row) > 0 && isFound(row))
    .sort((one, other) => weight(other) - weight(one));
  const opens = ({ frame }: SiteRow) =>
    href({
      view: "stacks",
      form: "bottom-up",
      measure: lens.base ? "change" : null,
      q: frame === undefined ? null : frameName(frame),
    });
  return (
    <>
      <h3>Allocated in</h3>
      {sites.length === 0 && (
        <p class="hint">
          {search !== "" ? "Nothing matches the search." : lens.base ? "No site grew." : "No block is live."}
        </p>
      )}
      {sites.slice(0, MAX_SITES).map((row, at) => (
        <a key={at} class="suspect" href={opens(row)}>
          <b class="amount">{lens.base ? <Change value={row.bytesChange} format={size} /> : size(row.bytes)}</b>
          <FrameText frame={row.frame} />
          <span class="second">
            {sizeInBlocks(row)}
            {row.call !== undefined && (
              <>
                , through <Code text={frameName(row.call)} />
              </>
            )}
          </span>
        </a>
      ))}
    </>
  );
}
