// The tensor table. It scrolls as if it held every row, and asks the kernel for those in sight.
import { Columns } from "./columns.js";
import { action, bound, keys, menu, message, named, pane, search, segments } from "./controls.js";
import { grouped, h, put, reveal } from "./dom.js";
import { badge, badgeText, healthBar, legend, sparkline } from "./health.js";
import { stepper } from "./steps.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"name" | "label" | "op" | "expression" | "shape" | "dtype" | "min" | "max" | "bad"
 *   | "tone" | "missing" | "container" | "finding" | "task" | "worker", string> & {bars: number[], negative_bars: number, parts: number[],
 *   step: number | null, is_assigned: boolean, is_estimate: boolean}} Row
 * @typedef {{scope: string, when: string, folded: boolean}} Heading
 * @typedef {{query: string, start: number, lines: ({order: number, row: Row} | Heading)[],
 *   length: number, follow: number | null, count: number, total: number, bad: number,
 *   selected: string, step: number | null, origins: string[], error?: string}} Table
 */

const STAGES = ["order", "dtype", "bar", "mean", "stacked"];
const NUMBERED = / · (step|worker) \d+$/; // the end of a heading, which is never cut
const LINES_AHEAD = 12;
const COLUMNS = [
  ["order", "#"],
  ["name", "Tensor"],
  ["shape", "Shape"],
  ["dtype", "Dtype"],
  ["mean", "Values"],
  ["min", "Min"],
  ["max", "Max"],
  ["health", "Health"],
];
const LARGEST_FIRST = ["shape", "max", "health"];

/**
 * @param {Link} link
 * @param {HTMLElement} [side] */
export default function table(link, side) {
  const frame = h(".table", { role: "grid", "aria-label": "Tensors" });
  const body = viewport(link, frame);
  frame.append(header(link), body);
  const filter = search("Filter: name, op:exp, max>1e3", (text) => link.set({ filter: text }));
  filter.input.addEventListener("keydown", keys({ ArrowDown: () => (body.focus(), link.act("move", 0)) }));
  link.watch(["filter"], () => {
    if (document.activeElement !== filter.input) filter.input.value = link.get("filter");
  });
  return pane({
    tools: [filter.element, healthChoice(link), phaseChoice(link), workerChoice(link), stepper(link, true)],
    above: bound(link, ".gap-note", "steps", ({ remark }) => remark && h("p.remark", {}, remark)),
    main: frame,
    side,
    footer: [legend(), counts(link)],
  });
}

/** @param {Link} link */
function healthChoice(link) {
  const element = h("");
  let [bad, tone] = [0, ""];
  link.watch(["_table", "only_bad"], () => {
    ({ bad = bad, tone = tone } = link.view("table") ?? {});
    const label = ["Non-finite ", h(bad ? `b.${tone}` : "span", {}, grouped(bad))];
    const choose = (/** @type {boolean} */ only_bad) => link.set({ only_bad });
    put(element, segments([[false, "All"], [true, label]], link.get("only_bad"), choose));
  });
  return element;
}

/** @param {Link} link */
const phaseChoice = (link) => termChoice(link, "Phase", 2, (phase) => phase);

/** @param {Link} link */
const workerChoice = (link) => termChoice(link, "Worker", 1, (number) => `worker ${number}`);

/** A menu that edits one of the filter's terms, such as `phase:`.
 * @param {Link} link
 * @param {string} title
 * @param {number} fewest choices that are worth a menu
 * @param {(choice: string) => string} label */
function termChoice(link, title, fewest, label) {
  const [element, key] = [h(""), title.toLowerCase()];
  const term = new RegExp(`(^|\\s)${key}:(\\S*)`);
  /** @type {string[]} */
  let known = [];
  link.watch(["_table", "filter"], () => {
    known = link.view("table")?.[`${key}s`] ?? known;
    const text = link.get("filter");
    const choose = (/** @type {string} */ word) => link.set({ filter: `${text.replace(term, "")} ${word && `${key}:${word}`}`.trim() });
    /** @type {[string, string][]} */
    const choices = known.map((word) => [word, label(word)]);
    element.hidden = known.length < fewest;
    put(element, !element.hidden && menu(title, [["", `every ${key}`], ...choices], text.match(term)?.[2] ?? "", choose));
  });
  return element;
}

/** @param {Link} link */
function counts(link) {
  const draw = (/** @type {Table} */ { count, total }) =>
    `${grouped(count)} of ${grouped(total)} · statistics use finite values`;
  return bound(link, "span.count", "table", draw);
}

/** @param {Link} link */
function header(link) {
  const element = h(".line.header", { role: "row" });
  link.watch(["sort_by", "reverse"], () => {
    const [sorted, reverse] = [link.get("sort_by"), link.get("reverse")];
    /** @param {string[]} column */
    function button([key, label]) {
      const onclick = () =>
        link.set({ sort_by: key, reverse: key === sorted ? !reverse : LARGEST_FIRST.includes(key) });
      const attributes = { onclick, title: `Sort by ${key}`, "data-key": key };
      return h("button", attributes, label, key === sorted && (reverse ? " ↓" : " ↑"));
    }
    const cell = (/** @type {string[]} */ column) =>
      h(`span.${column[0]}-cell`, { role: "columnheader" }, button(column), column[0] === "name" && [" · ", button(["op", "Op"])]);
    put(element, COLUMNS.map(cell));
  });
  return element;
}

/**
 * @param {Link} link
 * @param {HTMLElement} frame */
function viewport(link, frame) {
  const act = (/** @type {string} */ name, /** @type {number} */ distance) => () => link.act(name, distance);
  const onkeydown = keys({
    ArrowDown: act("move", 1),
    ArrowUp: act("move", -1),
    PageDown: act("move", 10),
    PageUp: act("move", -10),
    End: act("move", 1e9),
    Home: act("move", -1e9),
    ArrowRight: act("move_step", 1),
    ArrowLeft: act("move_step", -1),
  });
  const element = h(".viewport", { tabindex: 0, role: "rowgroup", onkeydown, onscroll: fetchMore });
  const sheet = element.appendChild(h(""));
  /** @type {Table | null} */
  let shown = null;
  let anchor = 0; // the line that stays in sight through a resize: the selected one, or else the top one
  const showLine = (/** @type {number} */ line) => reveal(element, line * lineHeight(), lineHeight());
  const columns = new Columns(frame, ".nbd-line", STAGES, () => (showLine(anchor), follow()));
  const lineHeight = () => parseFloat(getComputedStyle(frame).getPropertyValue("--nbd-line")) || 30;

  function space() {
    const lines = (/** @type {number} */ count) => `calc(${count} * var(--nbd-line))`;
    sheet.style.cssText = shown?.length ? `height:${lines(shown.length)};padding-top:${lines(shown.start)}` : "";
  }

  function fetchMore() {
    if (!shown?.lines || !element.clientHeight) return;
    const first = Math.floor(element.scrollTop / lineHeight());
    const end = first + Math.ceil(element.clientHeight / lineHeight());
    const { lines, start, selected } = shown;
    const chosen = lines.findIndex((line, at) => "row" in line && line.row.name === selected && start + at >= first && start + at < end);
    anchor = chosen < 0 ? Math.ceil(element.scrollTop / lineHeight()) : start + chosen;
    const last = Math.min(end + 3, shown.length);
    const wanted = Math.max(first - LINES_AHEAD, 0);
    const isCovered = Math.max(first - 3, 0) >= shown.start && last <= shown.start + shown.lines.length;
    if (!isCovered && wanted !== link.get("_first_line")) link.set({ _first_line: wanted });
  }

  function follow() {
    if (typeof shown?.follow === "number") showLine(shown.follow);
    fetchMore();
  }

  link.watch(["_table"], () => {
    const query = shown?.query;
    shown = link.view("table");
    space();
    const rows = shown?.lines?.flatMap((line) => ("row" in line ? [line.row] : [])) ?? [];
    put(sheet, shown && lines(link, shown, element));
    columns.measure({
      name: rows.map((row) => row.label),
      shape: rows.map((row) => row.shape),
      dtype: rows.map((row) => row.dtype),
      number: rows.flatMap((row) => [row.min, row.max]),
      badge: rows.map((row) => badgeText(row.finding || row.bad)),
    });
    if (query !== shown?.query) element.scrollTop = 0;
    follow();
  });
  return element;
}

/**
 * @param {Link} link
 * @param {Table} table
 * @param {HTMLElement} box */
function lines(link, table, box) {
  if (table.error) return message(table.error, true);
  if (!table.total) return message("No tensor was kept: none was watched, or the run only took times.");
  if (!table.length) {
    const unit = link.view("steps")?.tasks?.length ? "task" : "step";
    const elsewhere = table.step !== null && action(`Search all ${unit}s`, () => link.act("toggle_all_steps"));
    return message([elsewhere ? `No tensor matches in this ${unit}. ` : "No tensor matches.", elsewhere]);
  }
  return table.lines.map((line) => ("row" in line ? row(link, line.order, line.row, table) : heading(link, line, box)));
}

/**
 * @param {Link} link
 * @param {Heading} line
 * @param {HTMLElement} box */
function heading(link, { scope, when, folded }, box) {
  /** @param {any} event */
  function onclick({ currentTarget }) {
    const others = link.get("_folded").filter((/** @type {string} */ name) => name !== scope);
    const _first_line = Math.max(Math.floor(box.scrollTop / currentTarget.offsetHeight) - LINES_AHEAD, 0);
    link.set({ _folded: folded ? others : [...others, scope], _first_line });
  }
  return h(
    ".group",
    { role: "row", "aria-expanded": String(!folded), onclick },
    h("span.clip", {}, h("span.twisty", {}, folded ? "▸" : "▾"), scope.replaceAll("/", " › ") || "top level"),
    h("span.muted.when", { title: when }, h("span.clip", {}, when.replace(NUMBERED, "")), when.match(NUMBERED)?.[0]),
  );
}

/**
 * @param {Link} link
 * @param {number} order
 * @param {Row} row
 * @param {Table} table */
function row(link, order, row, table) {
  const when = row.step === null ? [row.task, row.worker].filter(Boolean).join(" · ") : `step ${row.step}`;
  const showsStep = when !== "" && table.step === null && link.get("sort_by") !== "order";
  const detail = `${showsStep ? ` ${when}` : ""}${row.is_assigned ? " =" : ""} ${row.expression || row.op}`;
  const values = row.missing
    ? h("span.muted", { title: row.missing }, "not kept")
    : !row.bars.length && row.container
      ? h("span.muted", {}, "–")
      : sparkline(row.bars, row.negative_bars, row.min === "0" && row.max === "0");
  const cells = [
    order,
    named(row.label, (showsStep || (row.expression || row.op) !== row.label) && detail),
    row.shape,
    row.dtype,
    values,
    row.min,
    row.max,
    [healthBar(row), row.finding ? badge(row.finding, "warning", true) : badge(row.bad, row.tone, table.origins.includes(row.name))],
  ];
  const attributes = {
    role: "row",
    title: `${row.name}\n${row.op}, ${row.dtype}, ${row.shape}\n${row.expression}\n${when}`.trim(),
    "aria-selected": row.name === table.selected,
    onclick: () => link.act("select", row.name),
  };
  return h(".line", attributes, cells.map((cell, at) => h(`span.${COLUMNS[at][0]}-cell`, { role: "gridcell" }, cell)));
}
