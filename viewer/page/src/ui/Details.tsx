// The card below a list, about its selected row.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

export type Entry = [label: string, value: ComponentChildren];

interface Props {
  title: string;
  name: ComponentChildren;
  /** The row that the reader chose, if any. */
  chosen: string | null;
  entries: Entry[];
}

export function Details({ title, name, chosen, entries }: Props) {
  const card = useRef<HTMLElement>(null);
  // In a narrow window it may be below the edge.
  useLayoutEffect(() => {
    if (chosen !== null) card.current?.scrollIntoView({ block: "nearest" });
  }, [chosen]);
  return (
    <section ref={card} class="card about-row" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="aside">{name}</div>
      </header>
      <dl tabIndex={0}>
        {entries.map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </section>
  );
}
