// The choice of snapshots, the filters and the search.

import { owners, report } from "./data/report";
import { snapshotName } from "./model/format";
import type { Lens } from "./model/lens";
import { once } from "./model/memo";
import { adjust, go, parameter } from "./model/route";
import { showsSnapshot } from "./model/runs";

const namesOf = (which: "thread" | "scope") =>
  once(() => [...new Set(owners().flatMap((owner) => owner[which] ?? []))].sort());
const [threads, scopes] = [namesOf("thread"), namesOf("scope")];

interface SelectProps {
  label: string;
  options: string[];
  chosen: number;
  isFilter?: boolean;
  onChoose: (index: number) => void;
}

/** A filter's label is its first option, which filters nothing. */
function Select({ label, options, chosen, isFilter, onChoose }: SelectProps) {
  return (
    <label class={isFilter ? (chosen > 0 ? "field filter active" : "field filter") : "field"}>
      {!isFilter && <span>{label}</span>}
      <select
        aria-label={label}
        value={chosen}
        disabled={options.length < 2}
        onChange={(event) => onChoose(Number(event.currentTarget.value))}
      >
        {options.map((text, at) => (
          <option key={at} value={at}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

function Filter({ name, label, all, names }: { name: string; label: string; all: string; names: string[] }) {
  const wanted = parameter(name);
  // A name from an edited URL is listed too, or the filter could not be seen or turned off.
  const known = wanted === null || names.includes(wanted) || name === "heap" ? names : [...names, wanted];
  const choose = (at: number) => go({ [name]: at === 0 ? null : known[at - 1], instance: null });
  return (
    <Select
      label={label}
      options={[all, ...known]}
      chosen={wanted === null ? 0 : known.indexOf(wanted) + 1}
      isFilter
      onChoose={choose}
    />
  );
}

function Choosers({ lens, compares }: { lens: Lens; compares: boolean }) {
  const { snapshot, base } = lens;
  const others = report.snapshots.filter((other) => other !== snapshot);
  const [own, ...named] = snapshot.heaps.map((heap) => heap.name);
  return (
    <>
      <Select
        label="Snapshot"
        options={report.snapshots.map(snapshotName)}
        chosen={snapshot.index}
        onChoose={(at) => go(showsSnapshot(report.snapshots[at]))}
      />
      <Select
        label="Compare to"
        options={compares ? ["Nothing", ...others.map(snapshotName)] : ["Not in this view"]}
        chosen={compares && base ? others.indexOf(base) + 1 : 0}
        onChoose={(at) => go({ base: at === 0 ? "none" : others[at - 1].index + 1 })}
      />
      <span class="divider" />
      <Filter name="heap" label="Heap" all={own} names={named} />
      <Filter name="thread" label="Thread" all="All threads" names={threads()} />
      <Filter name="scope" label="Scope" all="All scopes" names={scopes()} />
      <label class="field check" title="Hide the frames of dependencies and of the standard library">
        <input type="checkbox" checked={lens.justMyCode} onChange={toggleJustMyCode} />
        Just my code
      </label>
    </>
  );
}

export function toggleJustMyCode(): void {
  go({ code: parameter("code") === "all" ? null : "all", zoom: null });
}

export function Toolbar({ lens, searches, compares }: { lens: Lens | undefined; searches: string; compares: boolean }) {
  return (
    <section class="toolbar" aria-label="Toolbar">
      {lens && <Choosers lens={lens} compares={compares} />}
      <div class="search">
        <input
          id="search"
          type="search"
          aria-label="Search"
          placeholder={`Search ${searches}`}
          autocomplete="off"
          spellcheck={false}
          value={parameter("q") ?? ""}
          onInput={({ currentTarget: { value } }) =>
            adjust({ q: value === "" ? null : value, type: null, instance: null })
          }
        />
        <kbd aria-hidden="true">/</kbd>
      </div>
    </section>
  );
}
