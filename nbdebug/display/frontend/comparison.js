// Two runs side by side: the answer, error along the graph, and a page of tensors.
import { action, bound, copyButton, keys, message, search, sectionHeading, segments } from "./controls.js";
import { grouped, h, percent, sentence } from "./dom.js";
import { verdictView } from "./verdict.js";

/**
 * @typedef {import("./link.js").Link} Link
 * @typedef {{bars: [at: number, height: number, tone: string, hint: string][], width: number,
 *   ticks: [number, string][], first: number | null}} Chart
 * @typedef {Record<"label" | "code" | "shape" | "result" | "error" | "detail" | "tone", string> & {at: number}} Row
 * @typedef {{rows: Row[], start: number, count: number, selected: number}} Table
 * @typedef {{groups: string[], totals: string, costs: string, keep: string[]}} Summary
 */

const PAGE = 10;

/** @param {Link} link */
export default function comparison(link) {
  const filter = search("Filter by name or code", (text) => link.set({ filter: text }));
  link.watch(["filter"], () => {
    if (document.activeElement !== filter.input) filter.input.value = link.get("filter");
  });
  return h(
    ".comparison",
    {},
    bound(link, "", "verdict", (verdict) => verdictView(verdict)),
    bound(link, ".padded", "chart", (data) => chart(link, data), ["_table"]),
    h(".toolbar.body", {}, filter.element, bound(link, "span.controls", "summary", (data) => tools(link, data), ["group"]), bound(link, "span.controls.end", "table", (data) => pager(link, data))),
    bound(link, ".body", "table", (data) => table(link, data)),
    bound(link, ".footer", "summary", ({ totals, costs }) => [h("span", {}, totals), h("span", {}, costs)]),
  );
}

/**
 * @param {Link} link
 * @param {Chart} data */
function chart(link, { bars, width, ticks, first }) {
  const current = Math.floor(link.view("table")?.selected / width);
  const columns = bars.map(([at, height, tone, hint], column) =>
    h(`.bar.${column === current ? "current" : ""}`, { title: hint, onclick: () => link.act("reveal", at) }, h(`i.${tone}`, { style: `height:${percent(height)}` })),
  );
  const share = first === null ? 0 : Math.floor(first / width) / bars.length;
  const key = (/** @type {string} */ tone, /** @type {string} */ label) => bars.some((bar) => bar[2] === tone) && h("span", {}, h(`i.${tone}`), label);
  const legend = h("span.key", {}, key("clean", "same"), key("info", "close"), key("warning", "differs"), key("nan", "NaN, inf or shape"), key("plain", "not compared"));
  return [
    sectionHeading(["Error along the graph ", h("span.muted", {}, "relative to each tensor's largest value")], legend),
    h(
      ".chart",
      { role: "img", "aria-label": "The error of each tensor, in order of execution" },
      ticks.map(([height, label]) => h(".grid-line", { style: `bottom:${percent(height)}` }, h("span", {}, label))),
      h(".bars", {}, columns, first !== null && h(`.onset.${share > 0.8 ? "late" : ""}`, { style: `left:${percent(share)}` }, h("span", {}, "first divergence"))),
      h("span.x-tick", { style: "left:0" }, "inputs"),
      h("span.x-tick", { style: "right:0" }, "outputs"),
    ),
  ];
}

/**
 * @param {Link} link
 * @param {Summary} summary */
function tools(link, { groups, keep }) {
  const choices = groups.map((name) => /** @type {[string, string]} */ ([name, name[0].toUpperCase() + name.slice(1)]));
  return [
    groups.length > 1 && segments(choices, link.get("group"), (group) => link.set({ group })),
    keep.length > 0 && copyButton("Copy the nodes to keep", () => JSON.stringify(keep)),
  ];
}

/**
 * @param {Link} link
 * @param {Table} table */
function pager(link, { rows, start, count }) {
  const end = start + rows.length;
  return [
    count > 0 && h("span.muted", {}, `${grouped(start + 1)}–${grouped(end)} of ${grouped(count)}`),
    start > 0 && action("Previous", () => link.act("move", -PAGE)),
    end < count && action("Next", () => link.act("move", PAGE)),
  ];
}

/**
 * @param {Link} link
 * @param {Table} table */
function table(link, { rows, selected }) {
  if (!rows.length) return message("No tensor matches.");
  const move = (/** @type {number} */ distance) => () => link.act("move", distance);
  const onkeydown = keys({ ArrowDown: move(1), ArrowUp: move(-1), PageDown: move(PAGE), PageUp: move(-PAGE) });
  const headings = ["Tensor", "Code", "Shape", "Error", "Result"].map((name) => h("span", { role: "columnheader" }, name));
  const lines = rows.map((row) => {
    const cells = [row.label, row.code, row.shape, row.error].map((text, at) => h(at === 1 ? "span.cell.clip" : "span.cell", { role: "gridcell", title: text }, text));
    const result = h("span", { role: "gridcell" }, h(`span.badge.${row.tone}`, {}, row.result));
    const detail = row.at === selected && row.detail && h("p.muted", { role: "gridcell" }, sentence(row.detail));
    return h(".pair", { role: "row", "aria-selected": row.at === selected, onclick: () => link.act("select", row.at) }, cells, result, detail);
  });
  const attributes = { role: "grid", "aria-label": "Tensors", tabindex: 0, "data-key": "pairs", onkeydown };
  return h(".pairs", attributes, h(".pair", { role: "row" }, headings), lines);
}
