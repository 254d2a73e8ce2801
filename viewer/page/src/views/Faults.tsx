// Page faults: a flamegraph, and the lists by call and by what was touched.

import { shortened } from "../data/report";
import type { FaultFrame } from "../data/schema";
import {
  type FaultCall,
  type TargetRow,
  TARGET_KINDS,
  TOP,
  both,
  faultsBottomUp,
  faultsTopDown,
  originOf,
  placeOf,
  profiles,
  targetRows,
} from "../model/faults";
import { NO_STACK, count, counted, percent } from "../model/format";
import { searchText, whyEmpty } from "../model/lens";
import { choice, parameter } from "../model/route";
import { figureColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Icicle, type Shape } from "../ui/Icicle";
import { Choices, Code, FunctionAt, Missing, Note, hueOf } from "../ui/parts";
import type { Column } from "../ui/sorting";

const FORMS = [
  { id: "flamegraph", title: "Flamegraph" },
  { id: "calls", title: "By call" },
  { id: "targets", title: "By what was touched" },
];

const CODE = [
  { id: "own", title: "Just my code" },
  { id: "all", title: "All frames" },
];

const SHAPE: Shape<FaultCall> = {
  keyOf: (call) => call.key,
  valueOf: both,
  childrenOf: (call) => call.children(),
  textOf: (call) =>
    call.frame?.function ?? (call.key !== TOP ? NO_STACK : searchText() === "" ? "All stacks" : "Stacks that match"),
};

const NO_FAULTS = "No fault was sampled.";

const FIGURES = [
  figureColumn<FaultCall>("minor", "Minor", count, (row) => row.minor),
  figureColumn<FaultCall>("major", "Major", count, (row) => row.major, "These had to wait for a disk"),
  figureColumn<FaultCall>(
    "guessed",
    "Guessed",
    count,
    (row) => row.guessed,
    "These have the stack of a similar fault, so they may belong to another row",
  ),
];

function Frame({ frame, otherLines }: { frame: FaultFrame; otherLines: number }) {
  const [name, place, isOwn] = [frame.function, placeOf(frame), frame.origin === "user"];
  return (
    <FunctionAt
      name={name}
      place={shortened(place)}
      title={`${name}\n${place}`}
      isOwn={isOwn}
      otherLines={otherLines}
    />
  );
}

function nameOf({ target, frame, otherLines }: TargetRow) {
  return (
    <>
      {target && `${TARGET_KINDS[target.kind]} `}
      {target?.name != null && <Code text={target.name} />}
      {target?.kind === "heap" && <span class="faint">{originOf(target, frame)} </span>}
      {frame && <Frame frame={frame} otherLines={otherLines} />}
      {!target && !frame && <span class="faint">{NO_STACK}</span>}
    </>
  );
}

function Tree({ label, title, rows }: { label: string; title: string; rows: TargetRow[] }) {
  const columns: Column<TargetRow>[] = [{ id: "name", title, cell: nameOf }, ...FIGURES];
  return (
    <Grid
      key={label}
      label={label}
      rows={rows}
      columns={columns}
      keyOf={(row) => row.key}
      sorting={{ parameter: "sort", usual: "-minor" }}
      empty={whyEmpty(undefined, NO_FAULTS)}
      childrenOf={(row) => row.children()}
    />
  );
}

function Flamegraph({ top }: { top: FaultCall }) {
  if (both(top) === 0) return <Missing title="No faults">{whyEmpty(undefined, NO_FAULTS)}</Missing>;
  const detailsOf = (call: FaultCall) => (
    <>
      <span class="what">
        {call.frame ? <Frame frame={call.frame} otherLines={call.otherLines} /> : SHAPE.textOf(call)}
      </span>
      <span>
        <b>{count(call.minor)}</b> minor, <b>{count(call.major)}</b> major
        {call.guessed > 0 && `, ${count(call.guessed)} with guessed callers`}
      </span>
      <span class="faint">{percent(both(call), both(top))}</span>
    </>
  );
  return (
    <Icicle
      label="Flamegraph of faults"
      top={top}
      shape={SHAPE}
      classOf={({ frame }) => (frame?.origin === "user" ? hueOf(frame.function) : "plain")}
      format={(faults) => counted(faults, "fault")}
      detailsOf={detailsOf}
    />
  );
}

export function PageFaults() {
  const runs = profiles().map((profile, at) => ({ id: String(at + 1), title: profile.program, profile }));
  const [run, form, justMyCode] = [choice("profile", runs), choice("form", FORMS), parameter("code") !== "all"];
  const { total, sampled, lost, unseen, notes } = run.profile;
  const shown = [run.profile, justMyCode, searchText()] as const;
  const also = { zoom: null };
  return (
    <section class="card fill" aria-label="Page faults">
      <header class="with-tabs">
        <Choices label="Form" look="tabs" parameter="form" all={FORMS} current={form.id} />
        {runs.length > 1 && (
          <Choices label="Run" look="segments" parameter="profile" all={runs} current={run.id} also={also} />
        )}
        <Choices
          label="Frames"
          look="segments"
          parameter="code"
          all={CODE}
          current={justMyCode ? "own" : "all"}
          also={also}
        />
      </header>
      <Note>
        {count(total.minor)} minor and {count(total.major)} major page faults: {count(both(sampled))} sampled,{" "}
        {count(both(lost))} lost, {count(both(unseen))} inside the kernel without an event
      </Note>
      {notes.map((text) => (
        <Note key={text}>{text}</Note>
      ))}
      {form.id === "flamegraph" ? (
        <Flamegraph top={faultsTopDown(...shown)} />
      ) : form.id === "calls" ? (
        <Tree label="Faults by call" title="Function" rows={faultsBottomUp(...shown)} />
      ) : (
        <Tree label="Faults by what was touched" title="Memory" rows={targetRows(...shown)} />
      )}
    </section>
  );
}
