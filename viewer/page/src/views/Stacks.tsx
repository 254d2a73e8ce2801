// Where blocks were allocated: the flamegraph and the two call trees.

import { bottomUp, topDown } from "../model/calls";
import { type Lens, searchText } from "../model/lens";
import { choice } from "../model/route";
import { searched, stackWeights } from "../model/stacks";
import { CallTree } from "../ui/CallTree";
import { Flamegraph, type Width } from "../ui/Flamegraph";
import { Choices, Missing, Note } from "../ui/parts";

const FORMS = [
  { id: "flamegraph", title: "Flamegraph" },
  { id: "top-down", title: "Top-down" },
  { id: "bottom-up", title: "Bottom-up" },
];

const MEASURES: { id: string; title: string; width: Width; order: string }[] = [
  { id: "bytes", title: "Live bytes", width: "bytes", order: "-bytes" },
  { id: "blocks", title: "Live blocks", width: "blocks", order: "-blocks" },
  { id: "total", title: "Total allocated", width: "total", order: "-total" },
  { id: "change", title: "Change", width: "moved", order: "-bytesChange" },
];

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
        <Flamegraph stacks={stacks} width={measure.width} justMyCode={lens.justMyCode} withChange={!!lens.base} />
      ) : (
        tree()
      )}
    </section>
  );
}
