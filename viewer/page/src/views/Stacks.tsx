// Where blocks were allocated: the flamegraph and the two call trees.

import { frameName, frames } from "../data/report";
import { type Call, type CallMeasure, bottomUp, topDown } from "../model/calls";
import { count, counted, percent, size } from "../model/format";
import { type Lens, searchText } from "../model/lens";
import { choice } from "../model/route";
import { type StackWeights, matchingFrames, searched, stackWeights } from "../model/stacks";
import { CallTree } from "../ui/CallTree";
import { Change } from "../ui/figures";
import { Icicle, type Shape } from "../ui/Icicle";
import { Choices, FrameText, Missing, Note, hueOf } from "../ui/parts";

const FORMS = [
  { id: "flamegraph", title: "Flamegraph" },
  { id: "top-down", title: "Top-down" },
  { id: "bottom-up", title: "Bottom-up" },
];

function measureOf(id: string, title: string, width: CallMeasure, order: string) {
  const shape: Shape<Call> = {
    keyOf: (call) => call.key,
    valueOf: (call) => call[width],
    childrenOf: (call) => call.children(),
    textOf: (call) => (call.frame === undefined ? "All stacks" : frameName(call.frame)),
  };
  return { id, title, width, order, shape };
}

const MEASURES = [
  measureOf("bytes", "Live bytes", "bytes", "-bytes"),
  measureOf("blocks", "Live blocks", "blocks", "-blocks"),
  measureOf("total", "Total allocated", "total", "-total"),
  measureOf("change", "Change", "moved", "-bytesChange"),
];

type Measure = (typeof MEASURES)[number];

export function Stacks({ lens }: { lens: Lens }) {
  const [form, measure] = [choice("form", FORMS), choice("measure", MEASURES)];
  const isTotal = measure.id === "total";
  const stacks = stackWeights(lens, undefined, isTotal);
  const tree = () => {
    const found = searched(stacks, lens.justMyCode, searchText());
    const calls =
      form.id === "top-down"
        ? topDown(found, lens.justMyCode, measure.width).children()
        : bottomUp(found, lens.justMyCode);
    const sorting = { parameter: "sort", usual: measure.order };
    const label = `${form.title} stacks`;
    return <CallTree key={form.id} label={label} lens={lens} calls={calls} sorting={sorting} withTotals={isTotal} />;
  };
  return (
    <section class="card fill" aria-label="Stacks">
      <header class="with-tabs">
        <Choices label="Form" look="tabs" parameter="form" all={FORMS} current={form.id} />
        <Choices
          label="Measure"
          look="segments"
          parameter="measure"
          all={MEASURES}
          current={measure.id}
          also={{ sort: null }}
        />
      </header>
      {isTotal && lens.filter && (
        <Note>Freed blocks have no thread or scope, so the filters do not apply to the total allocated.</Note>
      )}
      {measure.id === "change" && !lens.base ? (
        <Missing title="Nothing to compare to">
          Pick another snapshot under “Compare to”. If there is none, save two and name both for the report.
        </Missing>
      ) : form.id === "flamegraph" ? (
        <Flamegraph lens={lens} stacks={stacks} measure={measure} />
      ) : (
        tree()
      )}
    </section>
  );
}

function Flamegraph({ lens, stacks, measure }: { lens: Lens; stacks: StackWeights[]; measure: Measure }) {
  const { width } = measure;
  const [top, search] = [topDown(stacks, lens.justMyCode, width), searchText()];
  if (top[width] === 0) {
    return (
      <Missing title={width === "moved" ? "No stack changed" : "No blocks"}>
        Try another measure, snapshot or filter.
      </Missing>
    );
  }
  const format = width === "blocks" ? (blocks: number) => counted(blocks, "block") : size;
  const matched = search === "" ? 0 : topDown(searched(stacks, lens.justMyCode, search), lens.justMyCode, width)[width];
  // A box stands for several lines, of which the search may name any.
  const isMatch = (call: Call) => call.lines.some((line) => matchingFrames(search)[line] === 1);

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
          <b>{size(call.bytes)}</b> in {counted(call.blocks, "block")}
        </span>
      )}
      {lens.base &&
        width !== "total" &&
        (width === "blocks" ? (
          <Change value={call.blocksChange} format={count} />
        ) : (
          <Change value={call.bytesChange} format={size} />
        ))}
      <span class="faint">{percent(call[width], top[width])}</span>
      {search !== "" && (
        <span class="found">
          Matches: {format(matched)}, {percent(matched, top[width])}
        </span>
      )}
    </>
  );
  return (
    <Icicle
      label="Flamegraph"
      top={top}
      shape={measure.shape}
      classOf={classOf}
      format={width === "moved" ? undefined : format}
      detailsOf={detailsOf}
    />
  );
}
