// A tree as rows of boxes, each as wide as its value: the flamegraph and the picture of retention.

import { type HierarchyRectangularNode, hierarchy, partition } from "d3-hierarchy";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useMemo, useState } from "preact/hooks";

import type { Format } from "../model/format";
import { sum } from "../model/memo";
import { go, parameter } from "../model/route";

const BOX_HEIGHT = 22;
/** A shallow tree has room for a second line, with the value. */
const TALL_BOX_HEIGHT = 42;
const MAX_TALL_ROWS = 10;
const CHARACTER_WIDTH = 7;
/** The widest are drawn. Zooming in brings out the rest. */
const MAX_BOXES = 400;
const MIN_SHARE = 0.002;
const MIN_SHARE_FOR_TEXT = 0.028;

export interface Shape<Node> {
  keyOf: (node: Node) => number;
  valueOf: (node: Node) => number;
  childrenOf: (node: Node) => readonly Node[];
  textOf: (node: Node) => string;
}

interface Props<Node> {
  label: string;
  top: Node;
  /** Must stay the same object while the tree does. */
  shape: Shape<Node>;
  classOf: (node: Node) => string;
  detailsOf: (node: Node) => ComponentChildren;
  /** A link for the box that was clicked or reached by key. The pointer can pass other boxes on its way there. */
  linkOf?: (node: Node) => ComponentChildren;
  format: Format | undefined;
}

/** Without a node, it stands for the children that are too small to draw. */
interface Box<Node> {
  node: Node | undefined;
  value: number;
  children: Box<Node>[];
}

type Placed<Node> = HierarchyRectangularNode<Box<Node>>;

/** The nodes from the top down to the one that the URL zooms in on. */
function zoomPath<Node>(top: Node, shape: Shape<Node>, zoom: string): Node[] {
  const path = [top];
  for (const key of zoom.split(".")) {
    const next = shape.childrenOf(path[path.length - 1]).find((child) => String(shape.keyOf(child)) === key);
    if (next === undefined || shape.valueOf(next) <= 0) break;
    path.push(next);
  }
  return path;
}

function layOut<Node>(path: Node[], shape: Shape<Node>): Placed<Node>[] {
  const focus = path[path.length - 1];
  const whole = shape.valueOf(focus);
  let top: Box<Node> = { node: focus, value: whole, children: [] };
  const waiting: { node: Node; value: number; parent: Box<Node> }[] = [];
  const opened: [Box<Node>, number][] = [];
  const open = (box: Box<Node>, node: Node) => {
    const children = shape.childrenOf(node);
    opened.push([box, sum(children, shape.valueOf)]);
    for (const child of children) {
      const value = shape.valueOf(child);
      if (value > whole * MIN_SHARE) waiting.push({ node: child, value, parent: box });
    }
  };
  open(top, focus);
  while (waiting.length > 0 && opened.length < MAX_BOXES) {
    const widest = waiting.reduce((best, candidate, at) => (candidate.value > waiting[best].value ? at : best), 0);
    const [{ node, value, parent }] = waiting.splice(widest, 1);
    const box = { node, value, children: [] };
    parent.children.push(box);
    open(box, node);
  }
  for (const [box, below] of opened) {
    const rest = below - sum(box.children, (child) => child.value);
    if (rest > whole * MIN_SHARE) box.children.push({ node: undefined, value: rest, children: [] });
  }
  for (const node of path.slice(0, -1).reverse()) top = { node, value: whole, children: [top] };
  const tree = hierarchy(top).sum((box) => box.value - sum(box.children, (child) => child.value));
  return partition<Box<Node>>()(tree).descendants();
}

/** Drops the first modules of a function's path until it fits, since its end says the most. */
function fitted(text: string, pixels: number): string {
  let shown = text;
  while ((shown.length + 2) * CHARACTER_WIDTH > pixels) {
    const shorter = shown.replace(/^((?:static |thread-local )?)\w+::(?=[\w<])/, "$1");
    if (shorter === shown) break;
    shown = shorter;
  }
  return shown;
}

export function Icicle<Node>({ label, top, shape, classOf, detailsOf, linkOf, format }: Props<Node>) {
  const zoom = parameter("zoom") ?? "";
  const path = useMemo(() => zoomPath(top, shape, zoom), [top, shape, zoom]);
  const boxes = useMemo(() => layOut(path, shape), [path, shape]);
  const [pointed, setPointed] = useState<Node>();
  const [keyed, setKeyed] = useState<Node>();
  const id = useId();

  const isTall = format !== undefined && boxes[0].height < MAX_TALL_ROWS;
  const height = isTall ? TALL_BOX_HEIGHT : BOX_HEIGHT;
  const focus = boxes[path.length - 1];
  const boxOf = (node: Node | undefined) => boxes.find((box) => node !== undefined && box.data.node === node);
  const chosen = boxOf(keyed) ?? focus;
  const current = boxOf(pointed) ?? chosen;
  const zoomTo = (box: Placed<Node>) => {
    const keys = box
      .ancestors()
      .reverse()
      .slice(1)
      .flatMap(({ data }) => (data.node === undefined ? [] : [shape.keyOf(data.node)]));
    setKeyed(undefined);
    go({ zoom: keys.length === 0 ? null : keys.join(".") });
  };
  const keyedId = keyed === undefined ? "" : `${id}-${boxes.indexOf(chosen)}`;
  useLayoutEffect(() => {
    if (keyedId !== "") document.getElementById(keyedId)?.scrollIntoView({ block: "nearest" });
  }, [keyedId]);

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.altKey || event.metaKey) return;
    const row = boxes.filter((box) => box.depth === current.depth && box.data.node !== undefined);
    const neighbours: Record<string, Placed<Node> | null | undefined> = {
      ArrowUp: current.parent,
      ArrowDown: current.children?.[0],
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
    };
    const next = neighbours[event.key];
    if (next?.data.node !== undefined) {
      setPointed(undefined);
      setKeyed(() => next.data.node);
    } else if (event.key === "Enter") zoomTo(current);
    else if (event.key === "Escape") zoomTo(boxes[0]);
    else if (!(event.key in neighbours)) return;
    event.preventDefault();
  };

  return (
    <div class="icicle">
      <div class="details">
        <div role="status">{detailsOf(current.data.node ?? top)}</div>
        {linkOf?.(chosen.data.node ?? top)}
        {path.length > 1 && (
          <button type="button" class="button" onClick={() => zoomTo(boxes[0])}>
            Reset zoom
          </button>
        )}
      </div>
      <div
        class="boxes"
        role="tree"
        aria-label={label}
        aria-activedescendant={`${id}-${boxes.indexOf(current)}`}
        tabIndex={0}
        onKeyDown={onKeyDown}
        onMouseLeave={() => setPointed(undefined)}
      >
        <div style={{ height: `${(boxes[0].height + 1) * height}px`, "--box": `${height}px` }}>
          {boxes.map((box, at) => {
            const [{ node }, width] = [box.data, box.x1 - box.x0];
            const style = `left:${box.x0 * 100}%;width:${width * 100}%;top:${box.depth * height}px`;
            if (node === undefined)
              return (
                <div
                  key={at}
                  class="box rest"
                  style={style}
                  title="Too small to draw: zoom in"
                  onClick={() => zoomTo(box)}
                />
              );
            const text = shape.textOf(node);
            return (
              <div
                key={at}
                id={`${id}-${at}`}
                role="treeitem"
                title={text}
                aria-level={box.depth + 1}
                aria-selected={box === current}
                class={`box ${classOf(node)}${box.depth < focus.depth ? " above" : ""}`}
                style={style}
                onMouseEnter={() => setPointed(() => node)}
                onClick={() => zoomTo(box)}
              >
                {width >= MIN_SHARE_FOR_TEXT && fitted(text, width * innerWidth)}
                {width >= MIN_SHARE_FOR_TEXT && isTall && <small>{format(shape.valueOf(node))}</small>}
              </div>
            );
          })}
        </div>
      </div>
    </div>
  );
}
