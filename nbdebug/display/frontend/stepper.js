// The stepper: buttons, the sorted nodes, the selected node, and what an injection changes.
import { Columns } from "./columns.js";
import { action, bound, field, keys, message, named, search, toggle } from "./controls.js";
import { h, reveal, sentence } from "./dom.js";
import { changes, extent, extentText } from "./stepper_changes.js";
import { selection } from "./stepper_selection.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {{heading: string, can_go_back: boolean, can_step: boolean, can_resume: boolean,
 *   breakpoints: string[], overrides: [string, string][], dirty: string[],
 *   message: [string, boolean], marks: Record<string, string>}} Controls
 * @typedef {{number: number, name: string, op: string, expression: string, marks: string,
 *   is_next: boolean, has_breakpoint: boolean, is_skipped: boolean,
 *   value: import("./stepper_changes.js").Summary | null}} NodeRow
 * @typedef {{rows: NodeRow[], selected: string, page: number, pages: number}} Nodes
 */

const BAD_VALUES = "has_inf_or_nan";

/** @param {Link} link */
export default function stepper(link) {
  const filter = search("Find a node", (text) => link.set({ filter: text }));
  link.watch(["filter"], () => filter.input !== document.activeElement && (filter.input.value = link.get("filter")));
  return h(
    ".stepping",
    {},
    h(".toolbar", {}, bound(link, "span.controls", "controls", (data) => buttons(link, data)), filter.element),
    h(".toolbar.stops", {}, bound(link, "span.controls", "controls", (data) => stops(link, data)), breakpointField(link)),
    bound(link, ".said", "controls", said),
    h(".body.stage", {}, nodeList(link), selection(link)),
    changes(link),
    bound(link, ".footer", "controls", legend),
  );
}

/**
 * @param {Link} link
 * @param {Controls} data */
function buttons(link, { heading, can_go_back, can_step, can_resume }) {
  const button = (/** @type {string} */ label, /** @type {string} */ name, /** @type {boolean} */ isOn, kind = "") =>
    h(`button.command.${kind}`, { disabled: !isOn, "data-key": name, onclick: () => link.act(name) }, label);
  return [
    button("Restart", "restart", can_go_back),
    button("Back", "back", can_go_back),
    button("Step", "step", can_step),
    button("Continue", "resume", can_resume, "primary"),
    h("span.muted.heading", {}, heading),
  ];
}

/**
 * @param {Link} link
 * @param {Controls} data */
function stops(link, { breakpoints, overrides, dirty }) {
  const isOn = breakpoints.includes(BAD_VALUES);
  const chip = (/** @type {string} */ tone, /** @type {string} */ label, /** @type {string} */ title, /** @type {() => void} */ onclick) =>
    h(`button.chip.${tone}`, { title, "aria-label": title, onclick }, label, " ×");
  return [
    toggle("Stop at NaN or inf", isOn, () => link.act(isOn ? "remove_breakpoint" : "add_breakpoint", BAD_VALUES)),
    breakpoints
      .filter((where) => where !== BAD_VALUES)
      .map((where) => chip("nan", `break ${where}`, `Remove the breakpoint ${where}`, () => link.act("remove_breakpoint", where))),
    overrides.map(([name, label]) => chip("info", `inject ${label}`, `Remove the override of ${name}`, () => link.act("remove_override", name))),
    dirty.length > 0 && action(`Restore ${dirty.length} variable${dirty.length > 1 ? "s" : ""}`, () => link.act("restore"), dirty.join(", ")),
  ];
}

/** @param {Link} link */
function breakpointField(link) {
  function add() {
    if (input.value.trim()) link.act("add_breakpoint", input.value);
    input.value = "";
  }
  const input = field("Add a breakpoint", "", () => {}, { placeholder: "Break at: name, or max>1e3", onkeydown: keys({ Enter: add }) });
  return input;
}

/** @param {Controls} data */
function said({ message: [text, isError] }) {
  return text && message(sentence(text), isError);
}

/** @param {Controls} data */
function legend({ marks }) {
  const pairs = Object.entries(marks).map(([letter, text]) => h("span", {}, mark(letter), ` ${text}`));
  return [h("span.controls", {}, pairs), h("span", {}, "In the list: s steps, c continues, b breaks")];
}

/** @param {string} letter */
function mark(letter) {
  return h(`span.mark.${{ O: "info", D: "warning" }[letter] ?? ""}`, {}, letter);
}

/** @param {Link} link */
function nodeList(link) {
  /** @param {Nodes} data */
  function draw({ rows, selected, page, pages }) {
    const turn = (/** @type {string} */ label, /** @type {number} */ _page) => h(".padded", {}, action(label, () => link.set({ _page })));
    return [
      page > 0 && turn("‹ Earlier nodes", page - 1),
      rows.length ? rows.map((row) => nodeLine(link, row, row.name === selected)) : message("No node matches."),
      page < pages - 1 && turn("Later nodes ›", page + 1),
    ];
  }
  const list = bound(link, ".viewport", "nodes", draw);
  /** @param {number} distance @returns {NodeRow | undefined} */
  function near(distance) {
    /** @type {Nodes} */
    const { rows = [], selected } = link.view("nodes");
    return rows[rows.findIndex((row) => row.name === selected) + distance];
  }
  const select = (/** @type {NodeRow | undefined} */ row) => row && link.set({ selected: row.name });
  const onkeydown = keys({
    ArrowUp: () => select(near(-1)),
    ArrowDown: () => select(near(1)),
    s: () => link.act("step"),
    c: () => link.act("resume"),
    b: () => flipBreakpoint(link, near(0)),
  });
  list.addEventListener("keydown", onkeydown);
  Object.assign(list, { tabIndex: 0, role: "listbox", ariaLabel: "Sorted nodes" });
  function follow() {
    const line = list.querySelector("[aria-selected]");
    if (line instanceof HTMLElement) reveal(list, line.offsetTop, 2 * line.offsetHeight);
  }
  const columns = new Columns(list, ".nbd-line", ["op", "shape", "stacked"], follow);
  link.watch(["_nodes"], () => {
    /** @type {NodeRow[]} */
    const rows = link.view("nodes")?.rows ?? [];
    columns.measure({
      name: rows.map((row) => row.name),
      op: rows.map((row) => row.op),
      shape: rows.map((row) => row.value?.shape ?? ""),
      extent: rows.map((row) => extentText(row.value)),
    });
    follow();
  });
  return list;
}

/**
 * @param {Link} link
 * @param {NodeRow | undefined} row */
function flipBreakpoint(link, row) {
  if (row) link.act(row.has_breakpoint ? "remove_breakpoint" : "add_breakpoint", row.name);
}

/**
 * @param {Link} link
 * @param {NodeRow} row
 * @param {boolean} isSelected */
function nodeLine(link, row, isSelected) {
  const gutter = {
    tabindex: -1,
    "aria-label": `Breakpoint at ${row.name}`,
    "aria-pressed": String(row.has_breakpoint),
    onclick: (/** @type {Event} */ event) => (event.stopPropagation(), flipBreakpoint(link, row)),
  };
  return h(
    `.line.${row.value || row.marks.includes("H") ? "" : "waiting"}`,
    { role: "option", "aria-selected": isSelected, "aria-current": row.is_next, "data-node": row.name, onclick: () => link.set({ selected: row.name }) },
    h("button.gutter", gutter),
    h("span.pointer", { title: row.is_next && "Runs next" }, row.is_next && "▶"),
    h("span.name-cell", { title: `${row.name}\n${row.expression}` }, named(row.name)),
    h("span.op-cell", {}, row.op),
    h("span.marks", {}, [...row.marks].map(mark)),
    h("span.shape-cell", {}, row.value?.shape),
    row.is_skipped ? h("span.extent.muted", {}, "not taken") : extent(row.value),
  );
}
