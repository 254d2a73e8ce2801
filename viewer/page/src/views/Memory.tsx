// Where the memory of the process and of its machine is.

import { unpack } from "../data/packed";
import type { MemoryData, OtherProcess, Packed } from "../data/schema";
import { TONES } from "../model/charts";
import { type Format, count, percent, size, snapshotName } from "../model/format";
import type { Lens } from "../model/lens";
import { recent, sum } from "../model/memo";
import { href } from "../model/route";
import { currentRun } from "../model/runs";
import { Change, present, textColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Missing } from "../ui/parts";
import type { Column } from "../ui/sorting";
import { HOW_TO_RECORD } from "./Timeline";

export const memoryOf = recent((packed: Packed<MemoryData>) => unpack(packed));

/** In the order of the library's parts. heaplens itself has none. */
const PART_TONES = [
  TONES.rustHeap,
  TONES.namedHeaps,
  TONES.nativeHeap,
  TONES.slack,
  TONES.unattributed,
  TONES.stacks,
  TONES.mappings,
  TONES.code,
  TONES.files,
];

interface Share {
  title: string;
  bytes: number | undefined;
  /** Without one it is not in the bar: it is within another share, or not the program's. */
  tone?: string;
  change?: number;
}

function Shares({ label, shares }: { label: string; shares: Share[] }) {
  const drawn = shares.filter((share) => share.tone !== undefined);
  const whole = sum(drawn, (share) => share.bytes ?? 0);
  return (
    <>
      <div class="bar" aria-hidden="true">
        {drawn.map(
          ({ title, bytes = 0, tone }) =>
            bytes > 0 && (
              <span key={title} class={tone} style={{ flexGrow: bytes / whole }} title={`${title}: ${size(bytes)}`} />
            ),
        )}
      </div>
      <table class="shares" aria-label={label}>
        <tbody>
          {shares.map(({ title, bytes, tone, change }) => (
            <tr key={title} class={bytes === undefined || tone === undefined ? "faint" : undefined}>
              <th scope="row">
                <span class={`swatch ${tone ?? ""}`} />
                {title}
              </th>
              <td>{change !== undefined && change !== 0 && <Change value={change} format={size} />}</td>
              <td>{bytes === undefined ? "unknown" : size(bytes)}</td>
              <td class="faint">{bytes !== undefined && tone !== undefined && percent(bytes, whole)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

function Facts({ memory, names }: { memory: MemoryData; names: [string, string, Format, absent?: string][] }) {
  return (
    <dl class="facts four">
      {names.map(([title, name, format, absent = "unknown"]) => {
        const value = memory.counters[name];
        return (
          <div key={name}>
            <dt>{title}</dt>
            <dd>{value === undefined ? <span class="faint">{absent}</span> : format(value)}</dd>
          </div>
        );
      })}
    </dl>
  );
}

function processShares(memory: MemoryData, base: MemoryData | undefined): Share[] {
  return memory.parts.flatMap(({ title, bytes, overlaps }, at) => {
    const before = base?.parts[at].bytes ?? null;
    const change = bytes === null || before === null ? undefined : bytes - before;
    const capitalised = title.startsWith("heaplens")
      ? `${title}, not counted above`
      : title[0].toUpperCase() + title.slice(1);
    const share = {
      title: overlaps ? `${capitalised}, within the rest` : capitalised,
      bytes: bytes ?? undefined,
      tone: overlaps ? undefined : PART_TONES.at(at),
      change,
    };
    return overlaps && !bytes ? [] : [share];
  });
}

function machineShares({ counters }: MemoryData): Share[] {
  const {
    system_total_bytes: total,
    system_available_bytes: available,
    resident_bytes: own,
    system_kernel_unreclaimable_bytes: kernel,
  } = counters;
  const rest =
    total === undefined || available === undefined
      ? undefined
      : Math.max(0, total - available - (own ?? 0) - (kernel ?? 0));
  return [
    {
      title: counters.own_bytes === undefined ? "This process" : "This process, with heaplens",
      bytes: own,
      tone: TONES.resident,
    },
    { title: "Everything else in use", bytes: rest, tone: "series-grey" },
    { title: "Kernel, unreclaimable", bytes: kernel, tone: TONES.kernel },
    { title: "Available", bytes: available, tone: "series-empty" },
  ];
}

function counterColumn(name: string, title: string, format: Format): Column<OtherProcess> {
  const cell = ({ counters: { [name]: value } }: OtherProcess) =>
    value === undefined ? <span class="faint">unknown</span> : format(value);
  return { id: name, title, width: 88, isNumber: true, sortBy: (other) => other.counters[name] ?? -1, cell };
}

const OTHERS = present<Column<OtherProcess>>(
  textColumn("name", "Largest other processes", (other) => `${other.name} (${other.processId})`),
  counterColumn("threads", "Threads", count),
  counterColumn("handles", "Handles", count),
  counterColumn("resident_bytes", "Resident", size),
);

export function Memory({ lens }: { lens: Lens | undefined }) {
  const own = lens?.snapshot.memory;
  const packed = own ?? currentRun()?.last;
  if (!packed) {
    return (
      <Card title="Process and machine">
        <Missing title="This snapshot has no counters" how={HOW_TO_RECORD}>
          They are in every timeline, and in snapshots other than a leak test’s:
        </Missing>
      </Card>
    );
  }
  const [memory, base] = [memoryOf(packed), own && lens.base?.memory ? memoryOf(lens.base.memory) : undefined];
  const when = <bdi>{own ? `At ${snapshotName(lens.snapshot)}` : "At the last sample"}</bdi>;
  return (
    <div class="halves">
      <Card
        title="Process memory"
        aside={
          <>
            {when}
            {lens?.filter && <span>Of all threads and scopes</span>}
          </>
        }
      >
        <Facts
          memory={memory}
          names={[
            [
              "Resident",
              memory.counters.program_resident_bytes === undefined ? "resident_bytes" : "program_resident_bytes",
              size,
            ],
            ["Virtual", "virtual_bytes", size],
            ["Threads", "threads", count],
            ["Handles", "handles", count],
          ]}
        />
        <Shares label="Process memory" shares={processShares(memory, base)} />
        {own && lens.snapshot.heaps.length > 1 && (
          <p class="hint">
            The heaps are as the allocator counts them. <a href={href({ view: "heaps" })}>Heaps</a> has the blocks that
            were handed out, and says where the two differ.
          </p>
        )}
      </Card>
      <Card title="Machine memory" aside={when} class="machine">
        <Facts
          memory={memory}
          names={[
            ["Total", "system_total_bytes", size],
            ["Committed", "system_committed_bytes", size],
            ["Control group", "cgroup_usage_bytes", size],
            [
              "Its limit",
              "cgroup_limit_bytes",
              size,
              memory.counters.cgroup_usage_bytes === undefined ? "unknown" : "none",
            ],
          ]}
        />
        <Shares label="Machine memory" shares={machineShares(memory)} />
        {memory.others.length > 0 && (
          <Grid
            label="Other processes"
            rows={memory.others}
            columns={OTHERS}
            keyOf={(other) => other.processId}
            sorting={{ parameter: "othersSort", usual: "-resident_bytes" }}
            empty="No other process is known."
          />
        )}
      </Card>
    </div>
  );
}
