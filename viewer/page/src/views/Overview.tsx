// The first view: the verdict, the suspects, and the run as a whole.

import { report } from "../data/report";
import type { DiagnosisData } from "../data/schema";
import { counted } from "../model/format";
import { type Lens, matches, searchText } from "../model/lens";
import { href } from "../model/route";
import { Card, Code, Tag } from "../ui/parts";
import { Memory } from "./Memory";
import { SnapshotTable } from "./SnapshotTable";
import { Suspects } from "./Suspects";
import { HOW_TO_RECORD, Timeline } from "./Timeline";

function Verdict({ diagnosis, isMain }: { diagnosis: DiagnosisData; isMain: boolean }) {
  const { kind, isLeak, program, summary, evidence, findings } = diagnosis;
  const isFine = !isLeak && kind !== "undecided" && kind !== "kernel-growth";
  return (
    <details class="verdict" open={isMain}>
      <summary>
        <Tag tone={isLeak ? "bad" : isFine ? "good" : undefined}>{kind}</Tag>
        <b>
          {report.diagnoses.some((other) => other.program !== program) && `${program}: `}
          {summary}
        </b>
      </summary>
      {findings !== "" && <pre>{findings}</pre>}
      <ul>
        {evidence.map((sentence, at) => (
          <li key={at}>{sentence}</li>
        ))}
      </ul>
    </details>
  );
}

function Failures() {
  const search = searchText();
  return (
    <Card title="Failed tests" aside={counted(report.failures.length, "failure")}>
      {report.failures
        .filter((failure) => matches(search, failure.name, failure.message))
        .map(({ name, message, snapshot }, at) => (
          <details key={at} class="verdict" open={at < 5}>
            <summary>
              <Tag tone="bad">failed</Tag>
              <b>
                <Code text={name} />
              </b>
              {snapshot !== null && (
                <a href={href({ view: "types", snapshot: snapshot + 1, base: null })}>Open its snapshot</a>
              )}
            </summary>
            <pre>{message}</pre>
          </details>
        ))}
    </Card>
  );
}

export function Overview({ lens }: { lens: Lens | undefined }) {
  const { diagnoses, failures, runs } = report;
  return (
    <div class="page">
      {failures.length > 0 && <Failures />}
      {(diagnoses.length > 0 || failures.length === 0) && (
        <Card title="Diagnosis">
          {diagnoses.map((diagnosis, at) => (
            <Verdict key={at} diagnosis={diagnosis} isMain={at === 0} />
          ))}
          {diagnoses.length === 0 && (
            <p class="hint">
              Telling a leak from a cache or from fragmentation takes a timeline. Record one with{" "}
              <code>{HOW_TO_RECORD}</code>.
            </p>
          )}
        </Card>
      )}
      {lens && <Suspects lens={lens} />}
      {runs.length > 0 && <Timeline lens={lens} />}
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
