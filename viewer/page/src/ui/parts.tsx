// Small pieces that several views use.

import type { ComponentChildren } from "preact";

import { frameName, framePlace, frames, shortPlace } from "../data/report";
import { NO_STACK, counted, pathText } from "../model/format";
import { type Changes, href } from "../model/route";

export function Card(props: { title: string; aside?: ComponentChildren; class?: string; children: ComponentChildren }) {
  return (
    <section class={`card ${props.class ?? ""}`} aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside !== undefined && <div class="aside">{props.aside}</div>}
      </header>
      {props.children}
    </section>
  );
}

/** Links that each set one parameter of the URL. */
export function Choices(props: {
  label: string;
  look: "tabs" | "segments";
  parameter: string;
  all: readonly { id: string; title: string }[];
  current: string;
  also?: Changes;
}) {
  return (
    <nav class={props.look} aria-label={props.label}>
      {props.all.map(({ id, title }) => (
        <a
          key={id}
          href={href({ ...props.also, [props.parameter]: id })}
          aria-current={id === props.current ? "true" : undefined}
        >
          {title}
        </a>
      ))}
    </nav>
  );
}

/** Stands where there is no data, and says how to get it. */
export function Missing(props: { title: string; how?: string; children?: ComponentChildren }) {
  return (
    <div class="missing" role="note">
      <b>{props.title}</b>
      {props.children && <p>{props.children}</p>}
      {props.how !== undefined && <pre>{props.how}</pre>}
    </div>
  );
}

export function NoReferences() {
  return (
    <Missing
      title="This snapshot has no references"
      how={'heaplens::Capture::new().references(true).take()?.save("app.heaplens")?;'}
    >
      They give paths to root, retained sizes and lost blocks. Capture them on Linux with:
    </Missing>
  );
}

export function NoSnapshots() {
  return (
    <Missing
      title="This report has no snapshots"
      how={'cargo heaplens run\n\nheaplens::snapshot().save("app.heaplens")?;'}
    >
      Record a run of a program that has the tracker, or save a snapshot in its code:
    </Missing>
  );
}

/** A sentence of the command line's, which has code between backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 === 0 ? part : <code key={at}>{part}</code>))}</>;
}

export function Note({ children }: { children: ComponentChildren }) {
  return (
    <p class="note" role="note">
      {typeof children === "string" ? <Prose text={children} /> : children}
    </p>
  );
}

export function Tag({ tone, children }: { tone?: "bad" | "good"; children: ComponentChildren }) {
  return <span class={`tag ${tone ?? ""}`}>{children}</span>;
}

/** Where it wraps, it breaks between the parts of a path. */
export function Code({ text }: { text: string }) {
  return (
    <span class="code" title={text}>
      {text.split(/(?<=::)/).flatMap((part, at) => (at === 0 ? part : [<wbr />, part]))}
    </span>
  );
}

/** A name, and what tells its row from others of that name. */
export function Distinguished({ name, distinctions }: { name: string; distinctions: string[] }) {
  return (
    <>
      <Code text={name} />
      {distinctions.map((text, at) => (
        <span key={at} class="detail">
          {text}
        </span>
      ))}
    </>
  );
}

/** A function and its place. Where room is short, the start of the name gives way. */
export function FunctionAt(props: { name: string; place: string; title: string; isOwn: boolean; otherLines: number }) {
  const { name, place, title, isOwn, otherLines } = props;
  return (
    <span class="function" title={title}>
      <span class={isOwn ? "code" : "code foreign"}>
        <bdi dir="ltr">{name}</bdi>
      </span>{" "}
      <span class="place">
        {place}
        {otherLines > 0 && ` and ${counted(otherLines, "more line")}`}
      </span>
    </span>
  );
}

/** Code that is not the user's is fainter. */
export function FrameText({ frame, otherLines = 0 }: { frame: number | undefined; otherLines?: number }) {
  if (frame === undefined) return <span class="faint">{NO_STACK}</span>;
  const [name, isOwn] = [frameName(frame), frames().isOwn[frame] === 1];
  const title = `${name}\n${framePlace(frame)}`;
  return <FunctionAt name={name} place={shortPlace(frame)} title={title} isOwn={isOwn} otherLines={otherLines} />;
}

/** A path or a ring, as the library spells it. */
export function PathText({ text }: { text: string }) {
  return (
    <span class="code path">
      {pathText(text)
        .split(" → ")
        .map((step, at) => (
          <>
            {at > 0 && <span class="faint"> → </span>}
            {step}
          </>
        ))}
    </span>
  );
}

const HUES = 8;

/** One of the style sheet's soft colours, the same for the same text. */
export function hueOf(text: string): string {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (hash * 31 + text.charCodeAt(at)) % 9973;
  return `hue-${hash % HUES}`;
}
