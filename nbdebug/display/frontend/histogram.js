// A histogram, with a bar of its own for NaN and for each infinity.
import { bound, message, sectionHeading, toggle } from "./controls.js";
import { grouped, h, percent } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/** @typedef {[label: string, count: number, tone: string]} Bar */
/** @typedef {{bars: Bar[], ticks: [number, string][], bad: Bar[], note: string, top: Bar[], title: string}} Distribution */

/** @param {Link} link */
export default function histogram(link) {
  return h(".padded", {}, distribution(link));
}

/**
 * @param {Link} link
 * @param {number} fewest elements that are worth a chart */
export function distribution(link, fewest = 1) {
  const flip = (/** @type {string} */ label, /** @type {string} */ trait) =>
    toggle(label, link.get(trait), () => link.set({ [trait]: !link.get(trait) }));
  /** @param {Distribution} data */
  function draw(data) {
    const hasBars = [...data.bars, ...data.bad].reduce((sum, bar) => sum + bar[1], 0) >= fewest;
    const title = (/** @type {string} */ words) => (data.title ? [`${words} of `, h("code", {}, data.title)] : words);
    return [
      data.top.length > 0 && [sectionHeading(title("Top values")), topValues(data.top)],
      hasBars && sectionHeading(title("Distribution"), flip("log count", "log_counts"), flip("log bins", "log_bins")),
      hasBars && chart(data, link.get("log_counts")),
      data.note && message(data.note),
    ];
  }
  return bound(link, ".distribution", "distribution", draw, ["log_counts", "log_bins"]);
}

/**
 * @param {Distribution} data
 * @param {boolean} isLog */
function chart({ bars, ticks, bad }, isLog) {
  const tallest = Math.max(...[...bars, ...bad].map((bar) => bar[1]));
  const height = (/** @type {number} */ count) => (isLog ? Math.log1p(count) / Math.log1p(tallest) : count / tallest);
  const column = (/** @type {Bar} */ [label, count, tone]) =>
    h("span.bar", { title: `${label}: ${grouped(count)}` }, count > 0 && h(`i.${tone}`, { style: `height:${percent(height(count))}` }));
  const label = (/** @type {number} */ share, /** @type {string} */ text, tone = "") =>
    h(`span.x-tick.${tone}`, { style: `left:${percent(share)};translate:${share > 0.99 ? -100 : share ? -50 : 0}%` }, text);
  return h(
    ".chart.histogram",
    { role: "img", "aria-label": "Histogram" },
    gridCounts(tallest, isLog).map((count) => gridLine(height(count), count < 1e4 ? String(count) : count.toExponential(0).replace("+", ""))),
    bars.length > 0 &&
      h(".bars", { style: `max-width:${bars.length * 48}px` }, bars.map(column), ticks.map(([at, text]) => label(at / bars.length, text))),
    bad.map((bar) => h(".bars.apart", {}, column(bar), label(0.5, bar[0], bar[2]))),
  );
}

/** @param {Bar[]} bars the commonest first */
function topValues(bars) {
  const line = (/** @type {Bar} */ [label, count]) => [
    h("span.clip", { title: label }, label),
    h("span.meter", {}, h("i", { style: `width:${percent(count / bars[0][1])}` })),
    h("span.muted", {}, grouped(count)),
  ];
  return h(".top-values", {}, bars.flatMap(line));
}

/** A labelled line across a chart.
 * @param {number} share of the chart's height
 * @param {string} label */
export function gridLine(share, label) {
  return h(".grid-line", { style: `bottom:${percent(share)}` }, h("span", {}, label));
}

/** Up to three round counts.
 * @param {number} tallest
 * @param {boolean} isLog */
function gridCounts(tallest, isLog) {
  const decades = Math.floor(Math.log10(tallest));
  if (isLog && decades) return [...new Set([0, Math.floor(decades / 2), decades])].map((power) => 10 ** power);
  const top = Math.floor(tallest / 10 ** decades) * 10 ** decades;
  return top % 2 ? [top] : [top / 2, top];
}
