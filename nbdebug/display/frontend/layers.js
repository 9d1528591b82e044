// A network layer by layer: small charts of its activations, gradients and updates.
import { bound, keys, message, pane, search, toggle } from "./controls.js";
import { curve, plot } from "./curve.js";
import { h, percent } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"node" | "figure" | "tone" | "hint" | "since", string>
 *   & {points: [number, number | null][], first_bad: number | null}} Chart
 * @typedef {Record<"model" | "name" | "op" | "zeros" | "mark" | "tone", string> & {charts: (Chart | null)[]}} Line
 * @typedef {{lines: Line[], scales: string[], note: string}} Layers
 */

const HEADINGS = ["Activation rms", "Gradient rms", "Update / weight"];

/**
 * @param {Link} link
 * @param {HTMLElement} side */
export function layers(link, side) {
  const filter = search("Filter by layer", (text) => link.set({ _layer_filter: text }));
  link.watch(["_layer_filter"], () => {
    if (document.activeElement !== filter.input) filter.input.value = link.get("_layer_filter");
  });
  const flip = () => link.set({ _each_parameter: !link.get("_each_parameter") });
  const choice = bound(link, "", "layers", () => toggle("each parameter", link.get("_each_parameter"), flip));
  const body = bound(link, ".viewport", "layers", (data) => listing(link, data));
  body.addEventListener("keydown", keys({ ArrowDown: () => move(body, 1), ArrowUp: () => move(body, -1) }));
  link.watch(["_layers", "selected"], () => {
    const node = link.get("selected").replace(/:\d+(\[\d+\])?$/, "");
    for (const button of body.querySelectorAll("button")) button.setAttribute("aria-pressed", String(button.dataset.node === node));
  });
  const note = bound(link, "span", "layers", (data) => data.note || "Each column has one log scale, from the first call to the last");
  return pane({
    tools: [filter.element, choice],
    main: h(".table.layers", { role: "table", "aria-label": "Layers" }, body),
    side,
    footer: ["Click a chart for its tensor at that point · ↑ ↓ move", note],
  });
}

/** To the next chart in the same column.
 * @param {Element} body
 * @param {number} distance */
function move(body, distance) {
  const active = /** @type {HTMLElement} */ (document.activeElement);
  const column = [...body.querySelectorAll(`button[data-column="${active.dataset.column}"]`)];
  const next = column[column.indexOf(active) + distance];
  if (next instanceof HTMLElement) (next.focus(), next.click());
}

/**
 * @param {Link} link
 * @param {Layers} data */
function listing(link, { lines, scales }) {
  if (!lines.length) return message("No layer has that name.");
  const heading = (/** @type {string} */ text, /** @type {number} */ at) =>
    h("", { role: "columnheader" }, h("b", {}, text), h(".muted", {}, scales[at]));
  const rows = lines.flatMap((line, at) => [
    line.model !== lines[at - 1]?.model && h(".model", { role: "row" }, line.model || "Tensors of no module"),
    row(link, line),
  ]);
  return [h(".layer.layer-head", { role: "row" }, h("b.layer-name", { role: "columnheader" }, "Layer"), HEADINGS.map(heading)), rows];
}

/**
 * @param {Link} link
 * @param {Line} line */
function row(link, { name, op, zeros, charts, mark, tone }) {
  const badge = mark && h(tone ? `span.badge.filled.${tone}` : "span.badge.gap", {}, mark);
  const cells = charts.map((one, at) => h("", { role: "cell" }, one && chart(link, one, at, at === 0 && zeros !== "0%" ? zeros : "")));
  return h(".layer", { role: "row" }, h(".layer-name", { role: "rowheader" }, h("span", {}, name), op && h("span.muted", {}, op), badge), cells);
}

/**
 * @param {Link} link
 * @param {Chart} chart
 * @param {number} column
 * @param {string} zeros */
function chart(link, { node, figure, tone, hint, since, points, first_bad }, column, zeros) {
  const marker = first_bad !== null && h(`i.${tone}`, { style: `left:${percent(first_bad)}` });
  const drawing = h(`span.course.${points.length > 8 ? "long" : ""}`, {}, plot(curve(points, 0)), marker);
  /** @param {PointerEvent} event */
  function onclick({ target, clientX }) {
    const { left, width } = drawing.getBoundingClientRect();
    link.act("select_in_layer", [node, drawing.contains(/** @type {Node} */ (target)) ? (clientX - left) / width : null]);
  }
  const attributes = { onclick, title: hint, "aria-label": hint, "data-node": node, "data-column": column };
  const latest = h("span.latest", {}, h(tone ? `b.${tone}` : "span", {}, figure), h("small.muted", {}, since || (zeros && `${zeros} zero`)));
  return h("button", attributes, drawing, latest);
}
