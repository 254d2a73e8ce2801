// A flamegraph of allocation stacks.

import { frameName, frames } from "../data/report";
import { type Call, type CallMeasure, topDown } from "../model/calls";
import { count, counted, percent, size } from "../model/format";
import { searchText } from "../model/lens";
import { type StackWeights, matchingFrames, searched, siteOf } from "../model/stacks";
import { Change } from "./figures";
import { Icicle, type Shape } from "./Icicle";
import { FrameText, Missing, hueOf } from "./parts";

const shapeOf = (width: CallMeasure): Shape<Call> => ({
  keyOf: (call) => call.key,
  valueOf: (call) => call[width],
  childrenOf: (call) => call.children(),
  textOf: (call) => (call.frame === undefined ? "All stacks" : frameName(call.frame)),
});

const SHAPES = { bytes: shapeOf("bytes"), blocks: shapeOf("blocks"), total: shapeOf("total"), moved: shapeOf("moved") };
export type Width = keyof typeof SHAPES;

interface Props {
  stacks: StackWeights[];
  /** The stacks that the search finds, if it looks at more than their frames. */
  found?: StackWeights[];
  width: Width;
  justMyCode: boolean;
  withChange?: boolean;
  /** What the stacks' `blocks` count. */
  noun?: string;
}

export function Flamegraph({ stacks, found, width, justMyCode, withChange, noun = "block" }: Props) {
  const [top, search] = [topDown(stacks, justMyCode, width), searchText()];
  if (top[width] === 0) {
    return (
      <Missing title={width === "moved" ? "No stack changed" : "No blocks"}>
        Try another measure, snapshot or filter.
      </Missing>
    );
  }
  const format = width === "blocks" ? (blocks: number) => counted(blocks, noun) : size;
  const byFrame = searched(stacks, justMyCode, search);
  const matched = search === "" ? 0 : topDown(found ?? byFrame, justMyCode, width)[width];
  // A stack that is found for another reason than its frames is marked where it allocates.
  const known = new Set(found && byFrame.map(({ stack }) => stack));
  const ends = new Set(found?.filter(({ stack }) => !known.has(stack)).map(({ stack }) => siteOf(stack).frame));
  // A box stands for several lines, of which the search may name any.
  const isMatch = (call: Call) => call.lines.some((line) => matchingFrames(search)[line] === 1 || ends.has(line));

  const classOf = (call: Call) => {
    const { frame, bytesChange, moved } = call;
    if (frame === undefined) return "plain";
    if (search !== "") return isMatch(call) ? "match" : "plain";
    const isOwn = frames().isOwn[frame] === 1;
    if (width !== "moved") return isOwn ? hueOf(frameName(frame)) : "plain";
    if (Math.abs(bytesChange) < moved / 10) return "plain";
    return (bytesChange > 0 ? "grew" : "shrank") + (isOwn ? "" : " pale");
  };
  const detailsOf = (call: Call) => (
    <>
      <span class="what">
        {call.frame === undefined ? "All stacks" : <FrameText frame={call.frame} otherLines={call.lines.length - 1} />}
      </span>
      {width === "total" ? (
        <b>{size(call.total)} allocated</b>
      ) : (
        <span>
          <b>{size(call.bytes)}</b> in {counted(call.blocks, noun)}
        </span>
      )}
      {withChange &&
        width !== "total" &&
        (width === "blocks" ? (
          <Change value={call.blocksChange} format={count} />
        ) : (
          <Change value={call.bytesChange} format={size} />
        ))}
      <span class="faint">{percent(call[width], top[width])}</span>
      {search !== "" && (
        <span class="found">
          {matched === 0
            ? "Nothing matches the search"
            : `Matches: ${format(matched)}, ${percent(matched, top[width])}`}
        </span>
      )}
    </>
  );
  return (
    <Icicle
      label="Flamegraph"
      top={top}
      shape={SHAPES[width]}
      classOf={classOf}
      format={width === "moved" ? undefined : format}
      detailsOf={detailsOf}
    />
  );
}
