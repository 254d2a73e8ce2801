import "uplot/dist/uPlot.min.css";
import "./style/theme.css";
import "./style/frame.css";
import "./style/grid.css";
import "./style/graphs.css";
import "./style/views.css";
import "./style/narrow.css";

import { render } from "preact";

import { App, darkScheme, onKey, theme } from "./App";
import { report } from "./data/report";
import { onRoute } from "./model/route";
import { keepingFocus } from "./ui/focus";

function draw(): void {
  document.documentElement.dataset.theme = theme();
  keepingFocus(() => render(<App />, document.getElementById("app") ?? document.body));
}

document.title = `${report.title} – heaplens`;
onRoute(draw);
darkScheme.addEventListener("change", draw);
addEventListener("resize", draw);
addEventListener("keydown", onKey);
draw();
