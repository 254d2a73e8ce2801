import type { ComponentChildren } from "preact";

import { frameName } from "../data/report";
import type { Call } from "../model/calls";
import { size } from "../model/format";
import { type Lens, whyEmpty } from "../model/lens";
import { amountColumns, figureColumn, present, usualOrder } from "./figures";
import { Grid } from "./Grid";
import { FrameText } from "./parts";
import type { Column, Sorting } from "./sorting";

interface Props {
  label?: string;
  lens: Lens;
  calls: Call[];
  sorting?: Sorting;
  withTotals?: boolean;
  empty?: ComponentChildren;
}

/** A top-down or bottom-up tree, open along its first rows. */
export function CallTree({ label = "Allocation stacks", lens, calls, sorting, withTotals, empty }: Props) {
  const columns = present<Column<Call>>(
    {
      id: "name",
      title: "Function",
      cell: (call) => <FrameText frame={call.frame} otherLines={call.lines.length - 1} />,
      sortBy: (call) => (call.frame === undefined ? "" : frameName(call.frame)),
    },
    ...amountColumns<Call>(lens),
    withTotals &&
      figureColumn("total", "Total allocated", size, (call) => call.total, "Since the run began, freed or not"),
  );
  return (
    <Grid
      label={label}
      rows={calls}
      columns={columns}
      keyOf={(call) => call.key}
      sorting={sorting ?? { parameter: "paneSort", usual: usualOrder(lens) }}
      empty={empty ?? whyEmpty(lens, "No block is live.")}
      childrenOf={(call) => call.children()}
      startsOpen={(_, place, depth) => place === 0 && depth < (lens.justMyCode ? 12 : 60)}
    />
  );
}
