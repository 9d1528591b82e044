// The profile: an icicle chart above a tree, with tfprof's options.
import { Columns } from "./columns.js";
import { action, bound, copyButton, field, keys, message, named, pane, search, sectionHeading, segments, statistics, toggle } from "./controls.js";
import { h, percent, put, reveal } from "./dom.js";
import { gridLine } from "./histogram.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"key" | "name" | "code" | "state", string>
 *   & {level: number, share: number, cells: string[], facts?: [string, string][]}} Line
 * @typedef {{key: string | null, label: string, size: string, level: number, left: number,
 *   width: number}} Bar
 * @typedef {Record<"label" | "op" | "slowest" | "sample", string> & {hasSource: boolean, isOwn: boolean,
 *   statistics: [string, string, string][], calls: [number, number, string][],
 *   operands: [string, string, string, boolean][]}} Detail
 * @typedef {{measure: string, columns: [string, string][], lines: Line[], selected: string,
 *   icicle: Bar[], above: string | null, detail: Detail, notes: string[], memory: Memory | null}} Profile
 * @typedef {{bars: [number, string][], peak: string, length: string}} Memory
 * @typedef {{view: string, order: string, line: string, fixed: boolean, hasLayers: boolean, hasWorkers: boolean,
 *   options: [flag: string, value: string, meaning: string][]}} Options
 */

/** @type {[string, string][]} */
const VIEWS = [["lines", "By line"], ["code", "By call"], ["scope", "By scope"], ["op", "By operation"], ["graph", "By input"]];
/** @type {[string, string][]} */
const MEASURES = [["micros", "Time"], ["bytes", "Memory"], ["float_ops", "FLOPs"]];
/** @type {[string, string][]} */
const WORKER_MEASURES = [["micros", "Time"], ["peak_bytes", "Memory"]];
/** @type {[string, string][]} */
const [BY_LAYER, BY_WORKER] = [["layer", "By layer"], ["worker", "By worker"]];
const BAR_HEIGHT = 25;
const DEEPEST = 8; // levels that are indented

/** @param {Link} link */
export default function profile(link) {
  const drawer = bound(link, ".drawer", "profile_options", (options) => optionFields(link, options));
  drawer.hidden = true;
  // A later `%tfprof set` changes which line gives this report.
  const latestLine = () => link.ask("").then(() => link.view("profile_options").line);
  const commandLine = (/** @type {Options} */ { line }) => [h("code.clip", { title: line }, line), copyButton("Copy", latestLine)];
  return pane({
    tools: link.view("profile_options")?.fixed ? [] : tools(link, drawer),
    above: [drawer, quiet(link, ".icicle", (data) => icicle(link, data))],
    main: tree(link),
    side: quiet(link, ".padded.row-detail", (data) => [...rowDetail(link, data.detail), memory(data.memory), notes(data)]),
    footer: ["Click a bar to zoom · ↑ ↓ select · → expand", bound(link, "span.controls.command-line", "profile_options", commandLine)],
  });
}

/** A part that stays empty on an error, which the tree shows.
 * @param {Link} link
 * @param {string} selector
 * @param {(data: Profile) => import("./dom.js").Child} draw */
function quiet(link, selector, draw) {
  const element = h(selector);
  link.watch(["_profile", "_profile_options"], () => {
    const data = link.view("profile");
    put(element, data?.lines && draw(data));
  });
  return element;
}

/**
 * @param {Link} link
 * @param {HTMLElement} drawer */
function tools(link, drawer) {
  const filter = search("Filter by name or code", (text) => link.act("filter_rows", text));
  const views = (/** @type {Options} */ { view, hasLayers, hasWorkers }) =>
    segments([...(hasLayers ? [BY_LAYER] : []), ...VIEWS, ...(hasWorkers ? [BY_WORKER] : [])], view, (name) => link.act("set_view", name));
  const measures = (/** @type {Profile} */ { measure }) =>
    segments(link.view("profile_options")?.view === "worker" ? WORKER_MEASURES : MEASURES, measure.replace("added_", ""), (name) => link.act("order_by", name));
  const opener = toggle("options", false, () => {
    drawer.hidden = !drawer.hidden;
    opener.setAttribute("aria-pressed", String(!drawer.hidden));
  });
  return [filter.element, bound(link, "", "profile_options", views), h("span.controls.end", {}, opener, quiet(link, "", measures))];
}

/**
 * @param {Link} link
 * @param {Options} data */
function optionFields(link, { options }) {
  return options.map(([flag, value, title]) =>
    h("label", { title }, h("span", {}, flag), field(flag, value, (text) => link.act("set_option", [flag, text]))),
  );
}

/** @param {Memory | null} data */
function memory(data) {
  if (!data) return null;
  const bars = data.bars.map(([share, size]) => h("span.bar", { title: size }, h("i.positive", { style: `height:${percent(share)}` })));
  const ticks = [h("span.x-tick", { style: "left:0" }, "start"), h("span.x-tick", { style: "right:0" }, data.length)];
  return [sectionHeading("Memory that the cell added"), h(".chart.calls", {}, gridLine(1, data.peak), h(".bars", {}, bars, ticks))];
}

/** Most of them are about memory.
 * @param {Profile} data */
function notes({ notes, measure }) {
  const summary = h("summary", {}, "About these figures");
  return notes.length > 0 && h("details.notes", { open: measure.endsWith("bytes") }, summary, notes.map((note) => h("p", {}, note)));
}

/** The top bar zooms back out.
 * @param {Link} link
 * @param {Profile} data */
function icicle(link, { icicle, selected, above }) {
  const bars = icicle.map(({ key, label, size, level, left, width }) => {
    const attributes = {
      title: `${label} ${size}`,
      "aria-label": `${label} ${size}`,
      style: `left:${percent(left)};width:calc(${percent(width)} - 2px);top:${level * BAR_HEIGHT}px`,
      disabled: key === null,
      "aria-pressed": key === selected,
      onclick: () => link.act("zoom_row", level ? key : (above ?? "")),
    };
    return h("button", attributes, h("span.caption", {}, h("span", {}, !level && above !== null && "‹ ", label), h("span", {}, size)));
  });
  const levels = Math.max(0, ...icicle.map((bar) => bar.level + 1));
  return h("", { style: `height:${levels * BAR_HEIGHT}px` }, bars);
}

/** @param {Link} link */
function tree(link) {
  /** @param {(data: Profile, at: number) => unknown} handle */
  const withLines = (handle) => () => {
    const data = link.view("profile");
    const lines = data.lines.filter((/** @type {Line} */ line) => line.state !== "rest");
    handle({ ...data, lines }, lines.findIndex((/** @type {Line} */ line) => line.key === data.selected));
  };
  const select = (/** @type {Line | undefined} */ line) => line && link.act("select_row", line.key);
  const onkeydown = keys({
    ArrowDown: withLines(({ lines }, at) => select(lines[at + 1])),
    ArrowUp: withLines(({ lines }, at) => select(lines[at - 1])),
    ArrowRight: withLines(({ selected }) => link.act("open_row", selected)),
    ArrowLeft: withLines(({ lines, selected }, at) =>
      lines[at]?.state === "open" ? link.act("close_row", selected) : select(lines.slice(0, at).filter((line) => line.level < lines[at].level).at(-1)),
    ),
  });
  const draw = (/** @type {Profile} */ data) =>
    data.lines.length ? data.lines.flatMap((line) => treeLine(link, line, data.selected)) : message("No row passes these options.");
  const body = bound(link, ".viewport", "profile", draw);
  body.tabIndex = 0;
  body.addEventListener("keydown", onkeydown);
  let [followed, measured] = ["", ""];
  function follow() {
    const line = body.querySelector("[aria-selected]");
    if (line instanceof HTMLElement) reveal(body, line.offsetTop, line.offsetHeight);
  }
  const frame = h(".table.tree", { role: "treegrid", "aria-label": "Profile" }, quiet(link, ".line.header", (data) => headings(link, data)), body);
  const columns = new Columns(frame, ".nbd-line", ["meter", "stacked"], follow);
  link.watch(["_profile"], () => {
    /** @type {Partial<Profile>} */
    const { selected = "", lines = [], columns: figures = [] } = link.view("profile") ?? {};
    const kinds = figures.map(([name]) => name).join();
    if (kinds !== measured) columns.forget();
    measured = kinds;
    columns.measure({
      name: lines.map((line) => 2 * Math.min(line.level, DEEPEST) + 3 + line.name.length),
      figure: [...figures.map(([, heading]) => heading), ...lines.flatMap((line) => line.cells)],
    });
    if (selected !== followed) follow();
    followed = selected;
  });
  return frame;
}

/**
 * @param {Link} link
 * @param {Profile} data */
function headings(link, { columns }) {
  const { order, fixed, view } = link.view("profile_options") ?? {};
  const button = (/** @type {string[]} */ [name, label]) =>
    h("button", { disabled: fixed || name === "op_micros", onclick: () => link.act("order_by", name) }, label, name === order && (name === "name" ? " ↑" : " ↓"));
  const [first, ...rest] = columns.map((column) => h("span.figure", {}, button(column)));
  return [h("span.name-cell", {}, button(["name", view === "worker" ? "Worker or task" : view === "lines" ? "Line" : "Scope or operation"])), first, h("span.share", {}, "Share"), ...rest];
}

/**
 * @param {Link} link
 * @param {Line} line
 * @param {string} selected */
function treeLine(link, { key, name, code, state, level, share, cells, facts = [] }, selected) {
  const unfold = { open: "close_row", closed: "open_row", rest: "show_more" }[state];
  const onclick = (/** @type {Event} */ event) => unfold && (event.stopPropagation(), link.act(unfold, key));
  const twisty = h("span.twisty", { onclick, style: `margin-left:${2 * Math.min(level, DEEPEST)}ch` }, state === "open" ? "▾" : unfold && "▸");
  const [first, ...rest] = cells.map((text) => {
    const [amount, unit] = text.split(" ");
    return h("span.figure", {}, amount, unit && h("span.muted", {}, ` ${unit}`));
  });
  const attributes = {
    role: "row",
    title: `${key}\n${code}`,
    "aria-selected": key === selected && state !== "rest",
    "aria-expanded": unfold && String(state === "open"),
    onclick: () => link.act(state === "rest" ? "show_more" : "select_row", key),
  };
  const rounded = share > 0 && share < 0.005 ? "<1" : Math.round(share * 100);
  const line = h(
    ".line",
    attributes,
    h("span.name-cell", {}, twisty, named(name, ` ${code}`)),
    first,
    h("span.share", {}, h("span.meter", {}, h("i", { style: `width:${percent(share)}` })), h("span.muted", {}, cells[0] && `${rounded}%`)),
    rest,
  );
  return [line, ...facts.map(([column, text]) => h(".fact", {}, h("span.muted", {}, `${column} `), text))];
}

/**
 * @param {Link} link
 * @param {Detail} detail */
function rowDetail(link, { label, op, hasSource, isOwn, statistics: figures, calls, slowest, sample, operands }) {
  const showSource = hasSource && link.get("tab") && action("Show source", () => link.act("show_source"));
  const bars = calls.map(([call, share, time]) => h("span.bar", { title: `call ${call}: ${time}` }, h("i.positive", { style: `height:${percent(share)}` })));
  const tick = (/** @type {string} */ text, /** @type {string} */ edge) => h("span.x-tick", { style: `${edge}:0` }, text);
  return [
    h(".section", {}, h("span.titles", { title: label }, h("b.title", {}, label), h("span.muted", {}, op)), showSource),
    statistics(figures),
    calls.length > 0 && sectionHeading(isOwn ? "Own time per call" : "Time per call", h("span.muted", {}, sample)),
    calls.length > 0 &&
      h(".chart.calls", {}, gridLine(1, slowest), h(".bars", {}, bars, tick(`call ${calls[0][0]}`, "left"), tick(String(calls.at(-1)?.[0]), "right"))),
    operands.length > 0 && sectionHeading("Operands"),
    ...operands.map(([role, shape, dtype, isConverted]) =>
      h(".operand", {}, h("b", {}, role), h("span", {}, shape), h(isConverted ? "span.badge.inf.filled" : "span", { title: isConverted && "Converted on every call" }, dtype)),
    ),
  ];
}
