// The address space: a map in the order of addresses, and its regions by kind and module.

import { useState } from "preact/hooks";

import { unpack } from "../data/packed";
import type { AddressMap, Region, RegionGroup, ReportSnapshot } from "../data/schema";
import { TONES } from "../model/charts";
import { count, counted, size } from "../model/format";
import { type Lens, matches, searchText } from "../model/lens";
import { entry, recent, sum } from "../model/memo";
import { Figure, changeColumn, figureColumn, present } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Code, Missing, Note } from "../ui/parts";
import type { Column } from "../ui/sorting";
import { memoryOf } from "./Memory";

const KINDS: Record<string, [title: string, tone: string] | undefined> = {
  heap: ["Heap", TONES.rustHeap],
  stack: ["Thread stacks", TONES.stacks],
  anonymous: ["Other mappings", TONES.mappings],
  code: ["Code", TONES.code],
  file: ["Files", TONES.files],
  heaplens: ["heaplens itself", "series-grey"],
};
const kindOf = (kind: string) => KINDS[kind] ?? [kind, "series-grey"];
/** A stretch of the map that is narrower joins the next. */
const MIN_SHARE = 0.002;

/**
 * The counters know more than the kinds of regions: which bytes are heaplens's blocks, and which
 * mappings are `malloc`'s. Groups without regions move those, so that the totals are the overview's.
 */
const mapOf = recent(({ map: packed, memory }: ReportSnapshot): AddressMap | undefined => {
  if (!packed) return undefined;
  const [map, counters] = [unpack(packed), memory ? memoryOf(memory).counters : {}];
  if (map.groups.some((group) => group.resident === null)) return map;
  const resident = (kind: string) => sum(map.groups, (group) => (group.kind === kind ? (group.resident ?? 0) : 0));
  const move = (what: string, bytes: number, from: string, to: string) => {
    if (bytes <= 0) return;
    const none = { count: 0, mapped: 0 };
    map.groups.push(
      { ...none, kind: from, name: `less ${what}`, resident: -Math.min(bytes, resident(from)) },
      { ...none, kind: to, name: `${what}, drawn elsewhere in the map`, resident: bytes },
    );
  };
  const large = resident("anonymous") - (counters.anonymous_resident_bytes ?? Infinity);
  move("large blocks of malloc", large, "anonymous", "heap");
  move("the blocks of heaplens", (counters.own_bytes ?? 0) - resident("heaplens"), "heap", "heaplens");
  return map;
});

interface Row extends Record<`${"count" | "mapped" | "resident"}${"" | "Change"}`, number> {
  key: string;
  text: string;
  tone?: string;
  region?: Region;
  children: Row[];
}

const emptyRow = (key: string, text: string): Row => ({
  key,
  text,
  children: [],
  count: 0,
  mapped: 0,
  resident: 0,
  countChange: 0,
  mappedChange: 0,
  residentChange: 0,
});

const nameOf = (group: RegionGroup) => group.name ?? "(anonymous)";

const keyOf = (group: RegionGroup) => `${group.kind} ${nameOf(group)}`;

/** Whether the search names a group, or one of its regions in `map`. */
const matcherOf = recent((map: AddressMap, search: string) => {
  const named = search === "" ? [] : map.regions.filter((it) => matches(search, `0x${it.start} ${it.permissions}`));
  const keys = new Set(named.map((region) => keyOf(map.groups[region.group])));
  return (group: RegionGroup) => matches(search, kindOf(group.kind)[0], nameOf(group)) || keys.has(keyOf(group));
});

function rowsOf(map: AddressMap, base: AddressMap | undefined, search: string): Row[] {
  const [kinds, groups] = [new Map<string, Row>(), new Map<string, Row>()];
  const add = (group: RegionGroup, sign: 1 | -1) => {
    const [title, tone] = kindOf(group.kind);
    if (!matcherOf(map, search)(group)) return undefined;
    const kind = entry(kinds, group.kind, () => ({ ...emptyRow(group.kind, title), tone }));
    const row = entry(groups, keyOf(group), () => {
      const made = emptyRow(nameOf(group), nameOf(group));
      kind.children.push(made);
      return made;
    });
    for (const figure of ["count", "mapped", "resident"] as const) {
      for (const total of [kind, row]) {
        total[`${figure}Change`] += sign * (group[figure] ?? 0);
        if (sign > 0) total[figure] += group[figure] ?? 0;
      }
    }
    return row;
  };
  const rows = map.groups.map((group) => add(group, 1));
  base?.groups.forEach((group) => add(group, -1));
  for (const region of map.regions) {
    const { start, mapped, resident } = region;
    rows[region.group]?.children.push({
      ...emptyRow(start, start.padStart(16, "0")),
      region,
      count: 1,
      mapped,
      resident: resident ?? 0,
    });
  }
  return [...kinds.values()];
}

function Strip({
  map,
  measure,
  title,
  onPoint,
}: {
  map: AddressMap;
  measure: "mapped" | "resident";
  title: string;
  onPoint: (region?: Region) => void;
}) {
  const [whole, search] = [sum(map.regions, (region) => region[measure] ?? 0), searchText()];
  const minBytes = whole * MIN_SHARE;
  const stretches: { largest: Region; bytes: number }[] = [];
  for (const region of map.regions) {
    const [last, bytes] = [stretches.at(-1), region[measure] ?? 0];
    if (last && (last.bytes < minBytes || (bytes < minBytes && last.largest.group === region.group))) {
      if (bytes > (last.largest[measure] ?? 0)) last.largest = region;
      last.bytes += bytes;
    } else stretches.push({ largest: region, bytes });
  }
  return (
    <div class="strip">
      <span>
        {title} <b>{size(sum(map.groups, (group) => group[measure] ?? 0))}</b>
      </span>
      <div
        class="bar"
        role="img"
        aria-label={`${title} memory in the order of addresses`}
        onMouseLeave={() => onPoint()}
      >
        {stretches.map(({ largest, bytes }) => {
          const group = map.groups[largest.group];
          const look = matcherOf(map, search)(group) ? kindOf(group.kind)[1] : "series-empty";
          return (
            bytes > 0 && (
              <span
                key={largest.start}
                class={look}
                style={{ flexGrow: bytes / whole }}
                onMouseEnter={() => onPoint(largest)}
              />
            )
          );
        })}
      </div>
    </div>
  );
}

/** A file's name comes before its folder. */
function Name({ text }: { text: string }) {
  const end = text.lastIndexOf("/") + 1;
  return (
    <span title={text}>
      <bdi>{text.slice(end)}</bdi> <bdi class="place">{text.slice(0, end)}</bdi>
    </span>
  );
}

function Strips({ map, hasResident }: { map: AddressMap; hasResident: boolean }) {
  const [pointed, setPointed] = useState<Region>();
  const group = pointed && map.groups.at(pointed.group);
  const aside = group ? (
    <>
      <Code text={`0x${pointed.start} ${pointed.permissions}`} />
      <bdi>{group.name ?? kindOf(group.kind)[0]}</bdi>
      <span>
        {size(pointed.mapped)} mapped{pointed.resident !== null && `, ${size(pointed.resident)} resident`}
      </span>
    </>
  ) : (
    "From low addresses to high, without the gaps"
  );
  return (
    <Card title="Map" aside={aside}>
      <Strip map={map} measure="mapped" title="Mapped" onPoint={setPointed} />
      {hasResident && <Strip map={map} measure="resident" title="Resident" onPoint={setPointed} />}
    </Card>
  );
}

export function AddressSpace({ lens }: { lens: Lens }) {
  const [map, base] = [mapOf(lens.snapshot), lens.base && mapOf(lens.base)];
  if (!map) {
    return (
      <Card title="Address space" class="fill">
        <Missing
          title="This snapshot has no map of the address space"
          how={'heaplens::snapshot().save("app.heaplens")?;'}
        >
          On Linux every snapshot has one, but for those that a leak test saves:
        </Missing>
      </Card>
    );
  }
  const hasResident = [map, base].every((side) => side?.groups.every((group) => group.resident !== null) ?? true);
  const change = (id: "countChange" | "mappedChange" | "residentChange", title: string, format = size): Column<Row> => {
    const column = changeColumn<Row>(id, title, format, (row) => row[id]);
    return { ...column, cell: (row) => !row.region && column.cell(row) };
  };
  const columns = present<Column<Row>>(
    {
      id: "name",
      title: "Kind, module and region",
      sortBy: (row) => row.text,
      cell: ({ text, tone, region }) =>
        region ? (
          <>
            <Code text={`0x${region.start}`} /> <span class="code foreign">{region.permissions}</span>
          </>
        ) : (
          <>
            {tone !== undefined && <span class={`swatch ${tone}`} />}
            <Name text={text} />
          </>
        ),
    },
    {
      ...figureColumn<Row>("count", "Regions", count, (row) => row.count),
      cell: (row) => !row.region && <Figure value={row.count} format={count} />,
    },
    base && change("countChange", "Regions change", count),
    figureColumn("mapped", "Mapped", size, (row) => row.mapped),
    base && change("mappedChange", "Mapped change"),
    hasResident && figureColumn("resident", "Resident", size, (row) => row.resident),
    hasResident && base && change("residentChange", "Resident change"),
  );
  const [all, rows] = [sum(map.groups, (group) => group.count), rowsOf(map, base, searchText())];
  const found = counted(
    sum(rows, (row) => row.count),
    "region",
  );
  return (
    <>
      {lens.base && !base && <Note>The other snapshot has no map to compare to.</Note>}
      <Strips map={map} hasResident={hasResident} />
      <Card title="Regions" aside={lens.filter ? `${found}, of all threads and scopes` : found} class="fill">
        {map.regions.length < all && (
          <Note>
            This report lists and draws the {count(map.regions.length)} largest regions. The totals are exact.
          </Note>
        )}
        <Grid
          label="Regions"
          rows={rows}
          empty="Nothing matches the search."
          columns={columns}
          keyOf={(row) => row.key}
          sorting={{ parameter: "sort", usual: hasResident ? "-resident" : "-mapped" }}
          childrenOf={(row) => row.children}
          startsOpen={(_, __, depth) => depth === 0}
        />
      </Card>
    </>
  );
}
