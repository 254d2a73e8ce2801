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

interface Props {
  /** Must stay the same object while its figures do. */
  plot: Plot;
  marks: Mark[];
  phases: { at: number; name: string }[];
}

/** The part of the time axis that is in sight, in pixels and in seconds. */
interface Window {
  left: number;
  width: number;
  height: number;
  from: number;
  to: number;
}

const withoutZeros = (text: string) =>
  text
    .replace(/\.0+ /, " ")
    .replace(/(\.\d)0 /, "$1 ")
    .replace(/ 00 \w+$/, "");

function optionsOf(
  box: HTMLElement,
  { lines, format }: Plot,
  end: number,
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
    cursor: { y: false },
    legend: { markers: { width: 0, fill: (_, at) => (at === 0 ? "none" : colour(lines[at - 1].colour)) } },
    scales: {
      // A snapshot at exit comes after the last sample.
      x: {
        time: false,
        range: (plot, from, to) => [
          from === plot.data[0][0] ? 0 : from,
          to === plot.data[0].at(-1) ? Math.max(to, end, 0.01) : to,
        ],
      },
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
        const [stroke, last] = [colour(line.colour), line.values.findLast((value) => value !== null) ?? null];
        const text = (value: number | null) => (value === null ? "unknown" : format(value));
        return {
          label: line.title,
          stroke,
          fill: at === 0 ? `${stroke}14` : undefined,
          width: 1.5,
          points: { show: line.values.length < 3 },
          value: (_, value: number | null, __, index) => text(index === null ? last : value),
        };
      }),
    ],
    hooks: {
      draw: [
        ({ bbox, scales }) => {
          const [left, width, height] = [bbox.left, bbox.width, bbox.height].map((pixels) => pixels / uPlot.pxRatio);
          drawn({ left, width, height, from: scales.x.min ?? 0, to: scales.x.max ?? 1 });
        },
      ],
    },
  };
}

export function Chart({ plot, marks, phases }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [window, setWindow] = useState<Window>();
  const [{ theme }, end] = [document.documentElement.dataset, marks.at(-1)?.at ?? 0];
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const chart = new uPlot(
      optionsOf(element, plot, end, setWindow),
      [plot.at, ...plot.lines.map((line) => line.values)],
      element,
    );
    const observer = new ResizeObserver(() => {
      if (chart.width !== element.clientWidth) chart.setSize({ width: element.clientWidth, height: HEIGHT });
    });
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [plot, theme, end]);
  return (
    <div class="chart">
      <div ref={box} />
      {window && <Overlay window={window} marks={marks} phases={phases} />}
    </div>
  );
}

function Overlay({ window, marks, phases }: { window: Window } & Omit<Props, "plot">) {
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
