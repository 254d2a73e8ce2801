// Lines over time, with snapshots and phases marked.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";

import { type Format, duration } from "../model/format";

const HEIGHT = 210;
/** Room above the lines for the marks' labels. */
const TOP = 26;
const TIME_STEPS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200,
  86_400, 604_800,
];
/** Marks that are closer than this many pixels would cover each other's numbers. */
const MARK_WIDTH = 20;
const MIN_SECONDS = 0.01;

export interface Line {
  title: string;
  /** A variable of the style sheet. */
  colour: string;
  values: (number | null)[];
}

export interface Plot {
  at: number[];
  lines: Line[];
  format: Format;
}

export interface Mark {
  at: number;
  text: string;
  title: string;
  href: string;
  role: "current" | "base" | "other";
}

/** In seconds. */
export interface Span {
  from: number;
  to: number;
}

interface Props {
  /** Must stay the same object while its figures do. */
  plot: Plot;
  marks: Mark[];
  phases: { at: number; name: string }[];
  gaps: Span[];
  /** The part of the run that is in sight, unless that is all. */
  zoom: Span | undefined;
  onZoom: (zoom: Span | undefined) => void;
}

/** The part of the time axis that is in sight, in pixels and in seconds. */
interface Window {
  left: number;
  width: number;
  height: number;
  from: number;
  to: number;
}

/** What uPlot's hooks need of the latest render. */
interface View extends Span {
  show: (span: Span) => void;
}

const withoutZeros = (text: string) =>
  text
    .replace(/\.0+ /, " ")
    .replace(/(\.\d)0 /, "$1 ")
    .replace(/ 00 \w+$/, "");

/** The values that no line would show, since they have no neighbour. */
function alone(values: (number | null)[]): number[] | null {
  const isKnown = (at: number) => typeof values[at] === "number";
  const found = [...values.keys()].filter((at) => isKnown(at) && !isKnown(at - 1) && !isKnown(at + 1));
  return found.length > 0 ? found : null;
}

function optionsOf(
  box: HTMLElement,
  { lines, format }: Plot,
  view: { current: View },
  drawn: (window: Window) => void,
): uPlot.Options {
  const style = getComputedStyle(box);
  const colour = (name: string) => style.getPropertyValue(name).trim();
  const axis: uPlot.Axis = {
    stroke: colour("--faint"),
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
    grid: { stroke: colour("--rule"), width: 1 },
  };
  return {
    width: box.clientWidth,
    height: HEIGHT,
    padding: [TOP, 24, 0, 0],
    cursor: { y: false, drag: { setScale: false, dist: 4 }, bind: { dblclick: () => null } },
    legend: { markers: { width: 0, fill: (_, at) => (at === 0 ? "none" : colour(lines[at - 1].colour)) } },
    scales: {
      x: { time: false, range: () => [view.current.from, view.current.to] },
      y: { range: (_, __, most) => [0, most > 0 ? most * 1.16 : 1] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 90,
        incrs: TIME_STEPS,
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => withoutZeros(duration(tick))),
      },
      {
        ...axis,
        size: 72,
        space: 34,
        values: (_, ticks) =>
          ticks.map((tick) => withoutZeros(format(tick))).map((text, at, all) => (text === all[at - 1] ? "" : text)),
      },
    ],
    series: [
      { label: "At", value: (plot, at: number | null) => duration(at ?? plot.data[0].at(-1) ?? 0) },
      ...lines.map((line, at): uPlot.Series => {
        const [stroke, last] = [colour(line.colour), line.values.at(-1) ?? null];
        const text = (value: number | null) => (value === null ? "unknown" : format(value));
        return {
          label: line.title,
          stroke,
          fill: at === 0 ? `${stroke}14` : undefined,
          width: 1.5,
          points: { show: false, filter: () => alone(line.values) },
          value: (_, value: number | null, __, index) => text(index === null ? last : value),
        };
      }),
    ],
    hooks: {
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width > 0) view.current.show({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + width, "x") });
        },
      ],
      draw: [
        ({ bbox, scales }) => {
          const [left, width, height] = [bbox.left, bbox.width, bbox.height].map((pixels) => pixels / uPlot.pxRatio);
          drawn({ left, width, height, from: scales.x.min ?? 0, to: scales.x.max ?? 1 });
        },
      ],
    },
  };
}

export function Chart({ plot, marks, phases, gaps, zoom, onZoom }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot>(null);
  const [window, setWindow] = useState<Window>();
  const { theme } = document.documentElement.dataset;
  // A snapshot at exit comes after the last sample.
  const end = Math.max(plot.at.at(-1) ?? 0, marks.at(-1)?.at ?? 0, MIN_SECONDS);
  const { from, to } = zoom && zoom.from < end ? zoom : { from: 0, to: end };
  const show = (span: Span) => {
    const length = Math.max(MIN_SECONDS, span.to - span.from);
    const start = Math.max(0, Math.min(span.from, end - length));
    onZoom(length >= end * 0.999 ? undefined : { from: start, to: start + length });
  };
  const view = useRef<View>({ from, to, show });
  view.current = { from, to, show };

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const made = new uPlot(
      optionsOf(element, plot, view, setWindow),
      [plot.at, ...plot.lines.map((line) => line.values)],
      element,
    );
    chart.current = made;
    const observer = new ResizeObserver(() => {
      if (made.width !== element.clientWidth) made.setSize({ width: element.clientWidth, height: HEIGHT });
    });
    observer.observe(element);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [plot, theme]);
  useLayoutEffect(() => chart.current?.setScale("x", { min: from, max: to }), [from, to]);

  /** Moves each end by a share of what is in sight. */
  const move = (start: number, stop: number) => () =>
    show({ from: from + start * (to - from), to: to + stop * (to - from) });
  const [zoomIn, zoomOut, reset] = [move(0.25, -0.25), move(-0.5, 0.5), () => onZoom(undefined)];
  const onKeyDown = (event: KeyboardEvent) => {
    const actions: Record<string, (() => void) | undefined> = {
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      ArrowLeft: move(-0.25, -0.25),
      ArrowRight: move(0.25, 0.25),
      Escape: reset,
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    // The mark that had the focus may be out of sight now.
    if (event.target instanceof HTMLAnchorElement) box.current?.parentElement?.focus();
  };
  return (
    <div class="chart" role="group" aria-label="Chart" tabIndex={0} onKeyDown={onKeyDown}>
      <div ref={box} onDblClick={reset} />
      {window && <Overlay window={window} marks={marks} phases={phases} gaps={gaps} />}
      <div class="zoom">
        <button type="button" class="button" onClick={zoomIn}>
          Zoom in
        </button>
        <button type="button" class="button" onClick={zoomOut}>
          Zoom out
        </button>
        <span>Or drag across the chart. In it, + and - zoom, ← and → move, and Esc shows all.</span>
      </div>
    </div>
  );
}

function Overlay({ window, marks, phases, gaps }: { window: Window } & Pick<Props, "marks" | "phases" | "gaps">) {
  const { left, width, height, from, to } = window;
  const x = (at: number) => ((Math.min(to, Math.max(from, at)) - from) / (to - from)) * width;
  const inSight = marks.filter((mark) => mark.at >= from && mark.at <= to);
  const numbered = inSight.filter((mark) => mark.role !== "other");
  for (const mark of inSight) {
    if (numbered.every((other) => Math.abs(x(other.at) - x(mark.at)) >= MARK_WIDTH)) numbered.push(mark);
  }
  return (
    <div class="overlay" style={{ left: `${left}px`, top: `${TOP}px`, width: `${width}px`, height: `${height}px` }}>
      {phases.map(({ at, name }, index) => {
        const length = x(phases.at(index + 1)?.at ?? to) - x(at);
        return (
          length >= 1 && (
            <div key={index} class="phase" style={{ left: `${x(at)}px`, width: `${length}px` }}>
              <bdi title={name}>{name}</bdi>
            </div>
          )
        );
      })}
      {gaps.map((gap) => {
        const length = x(gap.to) - x(gap.from);
        return (
          length > 0 && (
            <div key={`gap ${gap.from}`} class="gap" style={{ left: `${x(gap.from)}px`, width: `${length}px` }}>
              {length > 70 && "no samples"}
            </div>
          )
        );
      })}
      {inSight.map((mark) => (
        <div key={mark.text} class={`mark ${mark.role}`} style={{ left: `${x(mark.at)}px` }}>
          {numbered.includes(mark) && (
            <a href={mark.href} title={mark.title} aria-label={mark.title}>
              {mark.text}
            </a>
          )}
        </div>
      ))}
    </div>
  );
}
