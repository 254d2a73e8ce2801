// The first view: the verdict, the suspects, and the run as a whole.

import { report } from "../data/report";
import type { DiagnosisData } from "../data/schema";
import { counted } from "../model/format";
import { type Lens, NO_FILTERS, matches, searchText } from "../model/lens";
import { type Changes, href } from "../model/route";
import { currentRun, runName, runOf, showsRun } from "../model/runs";
import { Card, Code, Note, Prose, Tag } from "../ui/parts";
import { Memory } from "./Memory";
import { SnapshotTable } from "./SnapshotTable";
import { Suspects } from "./Suspects";
import { HOW_TO_RECORD, Timeline } from "./Timeline";

/** Every leak is open, and so is the diagnosis of the run that the cards below show. */
function Verdict({ diagnosis }: { diagnosis: DiagnosisData }) {
  const { kind, isLeak, program, run, summary, evidence, findings } = diagnosis;
  const isFine = !isLeak && kind !== "undecided" && kind !== "kernel-growth";
  const isShown = run === null || report.runs[run] === currentRun();
  return (
    <details class="verdict" open={isLeak || isShown}>
      <summary>
        <Tag tone={isLeak ? "bad" : isFine ? "good" : undefined}>{kind}</Tag>
        <b>
          {report.diagnoses.some((other) => other.program !== program) && `${program}: `}
          <Prose text={summary} />
        </b>
      </summary>
      {run !== null && report.runs.length > 1 && (
        <p class="of">
          The run of <bdi>{runName(report.runs[run])}</bdi>.{" "}
          {isShown ? "It is shown below." : <a href={href(showsRun(run))}>Show it below</a>}
        </p>
      )}
      {findings !== "" && (
        <pre tabIndex={0}>
          <Prose text={findings} />
        </pre>
      )}
      <ul>
        {evidence.map((sentence, at) => (
          <li key={at}>
            <Prose text={sentence} />
          </li>
        ))}
      </ul>
    </details>
  );
}

/** A cycle is one leak of several types, which Retention shows as one. */
function opensFailure(snapshot: number): Changes {
  const hasCycle = report.snapshots[snapshot].heaps[0].cycles.some((cycle) => cycle.isLost !== false);
  return { view: hasCycle ? "retention" : "types", snapshot: snapshot + 1, base: null, heap: null, ...NO_FILTERS };
}

function Failures() {
  const found = report.failures.filter(({ name, place, message }) => matches(searchText(), name, place, message));
  const all = counted(report.failures.length, "failure");
  return (
    <Card title="Failed tests" aside={found.length < report.failures.length ? `${found.length} of ${all}` : all}>
      {found.map(({ name, place, message, snapshot }, at) => (
        <details key={at} class="verdict" open={at < 5}>
          <summary>
            <Tag tone="bad">failed</Tag>
            <b>
              <Code text={name} />
            </b>
            <bdi class="place">{place}</bdi>
          </summary>
          <pre tabIndex={0}>
            <Prose text={message} />
          </pre>
          {snapshot !== null && (
            <p class="of">
              <a href={href(opensFailure(snapshot))}>Open its snapshot</a>
            </p>
          )}
        </details>
      ))}
    </Card>
  );
}

export function Overview(props: { lens: Lens | undefined }) {
  const [{ diagnoses, failures, runs }, run] = [report, currentRun()];
  // All cards are of one run, even if only another has snapshots.
  const isOfOtherRun = (runOf(props.lens?.snapshot) ?? run) !== run;
  const lens = isOfOtherRun ? undefined : props.lens;
  const isDiagnosed = diagnoses.some((diagnosis) => diagnosis.run === null || runs[diagnosis.run] === run);
  return (
    <div class="page">
      {failures.length > 0 && <Failures />}
      {(diagnoses.length > 0 || failures.length === 0) && (
        <Card title="Diagnosis">
          {diagnoses.map((diagnosis, at) => (
            <Verdict key={at} diagnosis={diagnosis} />
          ))}
          {diagnoses.length === 0 && (
            <p class="hint">
              Telling a leak from a cache or from fragmentation takes a timeline. Record one with{" "}
              <code>{HOW_TO_RECORD}</code>.
            </p>
          )}
          {run && diagnoses.length > 0 && !isDiagnosed && (
            <Note>The cards below show another run: {runName(run)}.</Note>
          )}
        </Card>
      )}
      {/* It is above all that depends on the snapshot, so that choosing one of its marks does not move it. */}
      {runs.length > 0 && <Timeline lens={lens} />}
      {isOfOtherRun && <Note>This run has no snapshots. Those in the other views are of other runs.</Note>}
      {lens && <Suspects lens={lens} />}
      {lens && <SnapshotTable lens={lens} class="short" />}
      <Memory lens={lens} />
      {runs.length === 0 && <Timeline lens={lens} />}
    </div>
  );
}

export function Snapshots({ lens }: { lens: Lens }) {
  return (
    <>
      {report.runs.length > 0 && <Timeline lens={lens} />}
      <SnapshotTable lens={lens} class="fill" />
    </>
  );
}
