// A statistic of some tensors over steps, above the histograms of the selected one.
import { bound, field, keys, menu, message, pane, sectionHeading, toggle } from "./controls.js";
import { curve, plot } from "./curve.js";
import { grouped, h, percent, put, svg } from "./dom.js";
import { gridLine } from "./histogram.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {{name: string, label: string, measure: string,
 *   points: [step: number, height: number | null, text: string, tone: string][]}} Series
 * @typedef {{steps: number[], columns: number[][], tones: string[]}} Bands
 * @typedef {{axis: string, sparse: string, statistics: string[], first: number, last: number, log: boolean,
 *   ticks: [number, string][], firstBad: number | null, series: Series[], bands: Bands | null,
 *   bandTicks: [number, string][], choices: string[], tasks: [number, string][], made: number, current: number, plotted: string[]}} Timeline
 */

/** @param {Link} link */
export default function timeline(link) {
  return pane({
    tools: [bound(link, "span.controls", "timeline", (data) => tools(link, data))],
    main: bound(link, ".timeline.padded", "timeline", (data) => charts(link, data)),
    footer: ["Click the chart to go to a step or task · ← → move", "Statistics use finite values"],
  });
}

/**
 * @param {Link} link
 * @param {Timeline} data */
function tools(link, { statistics, log, choices }) {
  const list = `nbd-${Math.random().toString(36).slice(2)}`;
  const add = (/** @type {string} */ name) => name && link.act("plot", name);
  return [
    field("Add a tensor", "", add, { placeholder: "Add a tensor by name", list, style: "width:16em" }),
    h("datalist", { id: list }, choices.map((value) => h("option", { value }))),
    menu("Statistic", statistics.map((name) => [name, name === "auto" ? "value or norm" : name]), link.get("statistic"), (statistic) => link.set({ statistic })),
    toggle("log scale", log, () => link.set({ log_scale: !log })),
  ];
}

/**
 * @param {Link} link
 * @param {Timeline} data */
function charts(link, data) {
  const { axis, first, last, firstBad, series, bands } = data;
  const across = (/** @type {number} */ step) => (step - first + 0.5) / (last - first + 1);
  const marker = (/** @type {string} */ kind, /** @type {number} */ step, label = "") =>
    h(`.marker.${kind}.${across(step) > 0.6 ? "flipped" : ""}`, { style: `left:${percent(across(step))}` }, h("span", {}, label));
  const current = data.current;
  // Tasks have no order, so they get names in place of numbers, and no line joins them.
  const tasks = new Map(data.tasks);
  const place = (/** @type {number} */ step) => (tasks.size ? `task ${tasks.get(step) ?? ""}` : `${axis} ${grouped(step)}`);
  const stretches = (/** @type {Series} */ { points }) => (tasks.size ? points.map((point) => [point]) : [points]);
  const readings = h(".readings");
  const read = (/** @type {number} */ step) =>
    put(readings, h("b", {}, place(step)), series.map((line, at) => reading(link, line, at, step, data.plotted)));
  read(current);

  const steps = [...new Set(series.flatMap((line) => line.points.map(([step]) => step)))].sort((a, b) => a - b);
  /** @param {PointerEvent} event */
  function stepUnder({ currentTarget, clientX }) {
    const { left, width } = /** @type {Element} */ (currentTarget).getBoundingClientRect();
    const distance = (/** @type {number} */ step) => Math.abs(across(step) - (clientX - left) / width);
    return steps.reduce((best, step) => (distance(step) < distance(best) ? step : best), first);
  }
  const go = (/** @type {number} */ step) => link.act("go_to", [axis, step]);
  const pointing = {
    onpointermove: (/** @type {PointerEvent} */ event) => read(stepUnder(event)),
    onpointerleave: () => read(current),
    onclick: (/** @type {PointerEvent} */ event) => go(stepUnder(event)),
  };
  const onkeydown = keys({
    ArrowRight: () => link.act("move_along", 1),
    ArrowLeft: () => link.act("move_along", -1),
  });
  const stepTicks = () =>
    (tasks.size ? [] : roundSteps(first, last)).map((step) => h("span.x-tick", { style: `left:${percent(across(step))};translate:-50%` }, grouped(step)));
  const badPoints = series[0].points.filter((point) => point[3]);
  return [
    readings,
    h(
      ".chart.curves",
      { ...pointing, onkeydown, tabindex: 0, "data-key": "curves", "aria-label": "Timeline" },
      data.ticks.map(([share, label]) => gridLine(share, label)),
      marker("current", current),
      firstBad !== null && marker("nan", firstBad, tasks.size ? "NaN or inf" : `first NaN or inf: ${place(firstBad)}`),
      plot(series.flatMap((line, at) => stretches(line).map((points) => curve(points.map(([step, height]) => [across(step), height]), at)))),
      badPoints.map(([step, , , tone]) => h(`span.cross.${tone}`, { style: `left:${percent(across(step))}` }, "×")),
      stepTicks(),
    ),
    tasks.size > 0 && h("p.remark", {}, `A point for each task: ${grouped(series[0].points.length)} of ${grouped(data.made)} are drawn. %watch keeps more.`),
    first === last && !tasks.size && message("This tensor was made once. Add or select one from inside a loop."),
    bands && sectionHeading(["Distribution of ", h("code", {}, series[0].label)], h("span.muted", {}, data.sparse || "stronger where more elements lie")),
    bands && h(".chart.bands", pointing, bandColumns(bands, across), data.bandTicks.map(([share, label]) => gridLine(share, label)), stepTicks()),
  ];
}

/**
 * @param {number} first
 * @param {number} last */
function roundSteps(first, last) {
  const unit = 10 ** Math.floor(Math.log10(Math.max((last - first) / 8, 1)));
  const gap = unit * ([1, 2, 5].find((times) => (last - first) / (unit * times) <= 8) ?? 10);
  const start = Math.ceil(first / gap);
  return Array.from({ length: Math.floor(last / gap) - start + 1 }, (_, at) => (start + at) * gap);
}

/** An entry of the legend, with the series' value at a step.
 * @param {Link} link
 * @param {Series} line
 * @param {number} at
 * @param {number} step
 * @param {string[]} plotted */
function reading(link, { name, label, measure, points }, at, step, plotted) {
  const [, , text, tone] = points.find((point) => point[0] === step) ?? [];
  const remove = () => link.set({ plotted: plotted.filter((other) => other !== name) });
  return h(
    "span.reading",
    {},
    h("span.sample", {}, plot(curve([[0, 0.5], [1, 0.5]], at))),
    h("code", {}, label),
    h("span.muted", {}, measure),
    (text || !tone) && h("b", {}, text || "–"),
    tone && h(`b.${tone}`, {}, tone === "nan" ? "NaN" : tone),
    plotted.includes(name) && h("button.action", { onclick: remove, "aria-label": `Remove ${label}` }, "×"),
  );
}

/** Steps that were not kept stay blank.
 * @param {Bands} bands
 * @param {(step: number) => number} across */
function bandColumns({ steps, columns }, across) {
  const width = Math.max(across(1) - across(0), 1 / 150);
  const cells = columns.flatMap((column, at) =>
    column.map((level, band) => {
      const place = { x: across(steps[at]) - width / 2, y: 1 - (band + 1) / column.length };
      return level > 0 && svg("rect", { ...place, width: width * 0.92, height: 1 / column.length, opacity: 0.1 + level * 0.009 });
    }),
  );
  return plot(cells);
}
