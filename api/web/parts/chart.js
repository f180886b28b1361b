// Lines over training steps. Each is { label, points: [[step, value]], colour, dashed, dotted }.

import { html, useEffect, useRef, useState } from "../ui.js";
import uPlot from "../vendor/uPlot.esm.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function options(lines, width, height) {
  const grid = { stroke: style("--line"), width: 1 };
  const axis = { stroke: style("--soft"), grid, ticks: grid, font: `12px ${style("--sans")}` };
  const series = lines.map(({ label, colour, dashed, dotted }) => ({
    label,
    stroke: style(`--series-${colour % 8}`),
    width: dashed ? 1.5 : 2,
    dash: dashed ? [6, 5] : undefined,
    spanGaps: true,
    points: { show: Boolean(dotted), size: 7, fill: style(`--series-${colour % 8}`) },
    value: (_, value) => value?.toPrecision(4) ?? "",
  }));
  const step = { label: "Step", value: (_, value) => value?.toLocaleString("en") ?? "" };
  return { width, height, scales: { x: { time: false } }, axes: [{ ...axis, size: 30 }, axis], series: [step, ...series] };
}

export function Chart({ label, lines, height = 280 }) {
  const box = useRef(null);
  const plot = useRef(null);
  const [scheme, setScheme] = useState(dark.matches);
  const shown = lines.filter((line) => line.points.length);
  const data = () => uPlot.join(shown.map(({ points }) => [points.map(([x]) => x), points.map(([, y]) => y)]));

  useEffect(() => {
    if (!shown.length) return;
    const element = box.current;
    const made = (plot.current = new uPlot(options(shown, element.clientWidth, height), data(), element));
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    const restyle = () => setScheme(dark.matches);
    resizing.observe(element);
    dark.addEventListener("change", restyle);
    return () => {
      dark.removeEventListener("change", restyle);
      resizing.disconnect();
      made.destroy();
      plot.current = null;
    };
  }, [scheme, shown.map((line) => line.label).join()]);
  useEffect(() => plot.current?.setData(data()), [shown.map(({ points }) => [points.length, points.at(-1)]).join()]);

  return html`<figure>
    <figcaption>${label}</figcaption>
    ${!shown.length && html`<p class="empty">The curve starts with the first step.</p>`}
    <div class="chart" ref=${box}></div>
  </figure>`;
}
