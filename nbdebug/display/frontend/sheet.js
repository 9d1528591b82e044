// A table as a table: each column's summary over its first rows, or over its bad ones.
import { bound, field, message, segments } from "./controls.js";
import { grouped, h, percent, put, sentence, whenResized } from "./dom.js";
import { sparkline } from "./health.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"name" | "dtype" | "bad" | "tone" | "min" | "max", string> & {place: number,
 *   is_number: boolean, bars: number[], negative_bars: number, top: [string, number][],
 *   distinct: number, counted: number, is_sample: boolean}} Column
 * @typedef {{shape: number[], columns: number, levels: (number | string)[], block: number}} Pattern
 * @typedef {{query: [rows: string, column: number | null, search: string, rowStart: number, columnStart: number],
 *   choices: [string, string, string, string][], label_names: string[], columns: Column[],
 *   column_count: number, width: number, lines: [string[], [string, string][]][], row_count: number,
 *   focus: number | null, pattern: Pattern | null, notes: string[]}} Sheet
 */

const [ROWS, COLUMNS] = [8, 10]; // a page, as in views/tables/sheet.py

/** @param {Link} link */
export function sheet(link) {
  const ask = (/** @type {Record<string, unknown>} */ changes) => link.act("query_sheet", changes);
  // These two outlive a redraw, so that neither the caret nor the scrolling is lost.
  const search = field("Find a column", "", () => {}, { placeholder: "Find a column", oninput: () => ask({ search: search.value }) });
  const frame = h(".sheet-frame", { tabindex: 0, role: "region", "aria-label": "Rows" });
  const tools = h(".sheet-tools");
  const [left, right] = [h("span.controls"), h("span.controls")];
  tools.append(left, h("span.controls", {}, search, right));
  /** @type {string | undefined} */
  let subject;
  function showFocus() {
    const head = frame.querySelector("th:has([aria-pressed=true])");
    if (head instanceof HTMLElement) frame.scrollLeft = Math.max(head.offsetLeft + head.offsetWidth - frame.clientWidth, 0);
  }
  whenResized(frame, showFocus);

  /** @param {Sheet} data */
  function draw(data) {
    const [rows, chosen, wanted, rowStart, columnStart] = data.query;
    /** @type {[string, import("./dom.js").Child][]} */
    const choices = data.choices.map(([key, label, count, tone]) => [key, [label, count && " ", count && h(`b.${tone}`, {}, count)]]);
    put(left, segments(choices, rows, (key) => ask({ rows: key })), pager("Rows", rowStart, ROWS, data.row_count, (row_start) => ask({ row_start })));
    put(right, pager("Columns", columnStart, COLUMNS, data.column_count, (column_start) => ask({ column_start })));
    search.hidden = data.width <= COLUMNS;
    if (document.activeElement !== search) search.value = wanted;
    const choose = (/** @type {number} */ place) => ask({ column: place === chosen ? null : place });
    put(frame, data.columns.length ? grid(data, choose) : data.width > 0 && message("No column matches."));
    tools.hidden = frame.hidden = !data.width;
    if (subject !== (subject = link.get("selected"))) requestAnimationFrame(showFocus);
    return [data.pattern && pattern(data.pattern), data.notes.length > 0 && message(sentence(data.notes.join(" ")))];
  }
  const element = h(".sheet", {}, tools, frame, bound(link, ".sheet-extras", "sheet", draw));
  link.watch(["_sheet"], () => {
    const data = link.view("sheet");
    element.hidden = !data;
    if (data?.error) tools.hidden = frame.hidden = true;
  });
  return element;
}

/**
 * @param {string} noun
 * @param {number} start
 * @param {number} size
 * @param {number} count
 * @param {(start: number) => unknown} go */
function pager(noun, start, size, count, go) {
  /**
   * @param {string} text
   * @param {string} word
   * @param {number} to */
  function button(text, word, to) {
    const label = `${word} ${noun.toLowerCase()}`;
    return h("button.action", { onclick: () => go(to), disabled: to < 0 || to >= count, "aria-label": label, "data-key": label }, text);
  }
  const text = `${noun === "Rows" ? "" : `${noun} `}${grouped(start + 1)}–${grouped(Math.min(start + size, count))} of ${grouped(count)}`;
  return count > size && h("span.walker.muted", {}, button("‹", "Previous", start - size), text, button("›", "Next", start + size));
}

/**
 * @param {Sheet} data
 * @param {(place: number) => unknown} choose */
function grid({ label_names, columns, lines, focus, width }, choose) {
  /** @param {Column} column */
  function head(column) {
    const attributes = { onclick: () => choose(column.place), "aria-pressed": String(width > 1 && column.place === focus), "data-key": `column ${column.place}`, title: column.name };
    const parts = [h("b", {}, column.name), h("small", {}, column.dtype), picture(column), h(`small.${column.tone}`, {}, column.bad || "complete")];
    return h(`th.${column.is_number ? "numeric" : ""}`, { scope: "col" }, h("button", attributes, ...parts));
  }
  /** @param {Sheet["lines"][number]} line */
  const row = ([labels, cells]) =>
    h(
      "tr",
      {},
      labels.map((label) => h("th", { scope: "row", title: label }, label)),
      cells.map(([text, tone], at) => h(`td.${tone}.${columns[at].is_number ? "numeric" : ""}`, { title: text }, text)),
    );
  const names = label_names.map((name) => h("th.label-name", { scope: "col" }, name));
  return h("table", {}, h("thead", {}, h("tr", {}, names, columns.map(head))), h("tbody", {}, lines.map(row)));
}

/** A histogram over its range, or the shares of the commonest values over their number.
 * @param {Column} column */
function picture({ bars, negative_bars, min, max, top, distinct, counted, is_sample }) {
  if (!top.length) return [sparkline(bars, negative_bars, min === "0" && max === "0"), h("small", {}, min === max ? min : `${min} to ${max}`)];
  const shares = top.slice(0, 4).map(([, count], at) => h("i.positive", { style: `width:${percent(count / counted)};opacity:${1 - at / 4.5}` }));
  const title = top.slice(0, 4).map(([text, count]) => `${text}: ${grouped(count)}`).join("\n");
  return [h("span.shares", { title }, shares), h("small", {}, `${grouped(distinct)}${is_sample ? "+" : ""} distinct`)];
}

/** @param {Pattern} data */
function pattern({ shape, columns, levels, block }) {
  const cells = levels.map((level) =>
    typeof level === "string" ? h(`i.${level}`) : h(level ? "i" : "i.empty", { style: level > 0 && `background:color-mix(in srgb,var(--nbd-positive) ${35 + level * 0.65}%,var(--nbd-wash))` }),
  );
  const ends = (/** @type {number} */ length) => [...new Set([0, length - 1])].map((at) => h("span", {}, grouped(at)));
  const [first, last] = ends(shape[1]);
  return h(
    ".pattern",
    {},
    h(".section", {}, h("b", {}, "Pattern"), block > 1 && h("small.muted", {}, `1 cell ≈ ${grouped(block)}`)),
    h(
      ".plane",
      {},
      h(".row-ends", {}, ends(shape[0])),
      h(".cells", { role: "img", "aria-label": "Pattern", style: `grid-template-columns:repeat(${columns},1fr)` }, cells),
      h(".column-ends", {}, first, last),
    ),
  );
}
