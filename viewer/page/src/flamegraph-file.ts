// Zoom and search in the flamegraphs that the library writes as SVG files. It is no part of the page.

interface Box {
  element: SVGSVGElement;
  name: string;
  /** In percent of the whole. */
  start: number;
  end: number;
  y: number;
}

const HINT = "Click a box to zoom, and press Ctrl-F to search.";

const boxes: Box[] = Array.from(document.querySelectorAll<SVGSVGElement>("#boxes > svg"), (element) => {
  const number = (name: string): number => parseFloat(element.getAttribute(name) ?? "");
  const name = element.querySelector("text")?.textContent ?? "";
  return { element, name, start: number("x"), end: number("x") + number("width"), y: number("y") };
});
let searchResult = "";

function showStatus(text: string | null | undefined): void {
  document.getElementById("status")?.replaceChildren(text ?? (searchResult || HINT));
}

/** By the middle of the upper one, since the edges are rounded. */
function isStacked(one: Box, other: Box): boolean {
  const [upper, lower] = one.y < other.y ? [one, other] : [other, one];
  const middle = (upper.start + upper.end) / 2;
  return lower.start < middle && middle < lower.end;
}

function zoom(target: Box): void {
  const scaled = (edge: number): number =>
    Math.min(100, Math.max(0, (100 * (edge - target.start)) / (target.end - target.start)));
  for (const box of boxes) {
    box.element.setAttribute("x", `${scaled(box.start)}%`);
    box.element.setAttribute("width", `${scaled(box.end) - scaled(box.start)}%`);
    box.element.style.display = isStacked(box, target) ? "" : "none";
    box.element.style.opacity = box.y > target.y ? "0.6" : "";
  }
}

function search(text: string): void {
  const matches = new Set(boxes.filter((box) => text && box.name.toLowerCase().includes(text.toLowerCase())));
  for (const box of boxes) {
    box.element.querySelector("rect")?.style.setProperty("fill", matches.has(box) ? "#e68ae6" : "");
  }
  // A match that stands on another counts once.
  let [percent, end] = [0, 0];
  for (const box of [...matches].sort((one, other) => one.start - other.start)) {
    percent += Math.max(0, box.end - Math.max(end, box.start));
    end = Math.max(end, box.end);
  }
  searchResult = text && `"${text}" matches ${percent.toFixed(2)}%`;
  showStatus(null);
}

for (const box of boxes) {
  box.element.style.cursor = "pointer";
  box.element.addEventListener("click", () => zoom(box));
  box.element.addEventListener("mouseenter", () => showStatus(box.element.querySelector("title")?.textContent));
  box.element.addEventListener("mouseleave", () => showStatus(null));
}
if (boxes.length > 0) {
  document.documentElement.setAttribute("width", "100%");
  showStatus(null);
  window.addEventListener("keydown", (event) => {
    if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      search(window.prompt("Search for") ?? "");
    }
  });
}
