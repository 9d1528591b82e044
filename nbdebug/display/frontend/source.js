// The user's code, with what each line made beside it. Every subexpression can be selected.
import { Columns } from "./columns.js";
import { action, bound, menu, message, pane } from "./controls.js";
import { h, percent, reveal } from "./dom.js";
import { badge, badgeText, healthBar, legend } from "./health.js";
import { stepper } from "./steps.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {[start: number, end: number, tensor: string, tone: string]} Span
 * @typedef {{number: number, text: string, spans?: Span[], time?: string, heat?: number,
 *   result?: {name: string, shape: string, parts: number[], is_estimate: boolean, bad: string, tone: string}}} Line
 * @typedef {{files: [string, string][], file: string, lines: Line[], page: number, pages: number,
 *   selected: string, note?: string}} Source
 */

const TOKENS =
  /(?<comment>#.*|^\s*%.*)|(?<string>"[^"]*"|'[^']*')|\b(?<keyword>def|class|return|for|while|if|elif|else|in|import|from|as|with|and|or|not|lambda|yield|try|except|raise|break|continue)\b/gu;

/**
 * @param {Link} link
 * @param {HTMLElement} side */
export function source(link, side) {
  /** @param {Source} data */
  function draw({ lines, note, selected }) {
    if (note) return message(note);
    const isAfterGap = (/** @type {number} */ at) => at > 0 && lines[at].number > lines[at - 1].number + 1;
    return lines.map((line, at) => [isAfterGap(at) && h(".elided", {}, "⋯"), sourceLine(link, line, selected)]);
  }
  const hint = (/** @type {Source} */ { lines = [] }) => `Click any expression${lines.some((line) => line.time) ? " · times are for the whole run" : ""}`;
  const listing = bound(link, ".listing", "source", draw);
  function follow() {
    const line = listing.querySelector("[aria-selected]");
    if (line instanceof HTMLElement) reveal(listing, line.offsetTop, line.offsetHeight);
  }
  const columns = new Columns(listing, ".nbd-source-line", ["stacked"], follow);
  link.watch(["_source"], () => {
    /** @type {Line[]} */
    const lines = link.view("source")?.lines ?? [];
    columns.measure({
      shape: lines.map((line) => line.result?.shape ?? ""),
      badge: lines.map((line) => badgeText(line.result?.bad ?? "")),
    });
    follow();
  });
  return pane({
    tools: [bound(link, "span.controls", "source", (data) => files(link, data)), stepper(link)],
    main: listing,
    side,
    footer: [legend(), bound(link, "span", "source", hint)],
  });
}

/**
 * @param {Link} link
 * @param {Source} data */
function files(link, { files, file, page, pages, note }) {
  const turn = (/** @type {number} */ _page) => () => link.set({ _file: file, _page });
  return (
    !note && [
      menu("File", files, file, (_file) => link.set({ _file, _page: null })),
      page > 0 && action("‹ Earlier lines", turn(page - 1)),
      page < pages - 1 && action("Later lines ›", turn(page + 1)),
    ]
  );
}

/**
 * @param {Link} link
 * @param {Line} line
 * @param {string} selected */
function sourceLine(link, { number, text, spans = [], result, time, heat = 0 }, selected) {
  const isSelected = spans.some((span) => span[2] === selected);
  const onclick = () => result && link.act("select", result.name);
  return h(
    result || time ? ".source-line" : ".source-line.bare",
    { "aria-selected": isSelected, onclick },
    h("span.number", {}, number),
    h("span.code", { style: `--nbd-indent:${Math.min(text.search(/\S|$/), 16) + 2}ch` }, nested(link, [...text], 0, Infinity, spans, selected)),
    h("span.shape-cell", {}, result?.shape),
    h("span.health-cell", {}, result && (badge(result.bad, result.tone) || healthBar(result))),
    h("span.time", { style: `--nbd-share:${percent(heat < 0.06 ? 0 : heat)}` }, time),
  );
}

/** The text from `start` to `end`, with an element for each span, nested as the expressions are.
 * @param {Link} link
 * @param {string[]} letters
 * @param {number} start
 * @param {number} end
 * @param {Span[]} spans
 * @param {string} selected
 * @returns {(string | Node)[]} */
function nested(link, letters, start, end, spans, selected) {
  const parts = [];
  let at = start;
  for (const span of spans.toSorted((a, b) => a[0] - b[0] || b[1] - a[1])) {
    const [from, to, tensor, tone] = span;
    if (from < at) continue;
    const inner = spans.filter((other) => other !== span && other[0] >= from && other[1] <= to);
    const select = (/** @type {Event} */ event) => (event.stopPropagation(), link.act("select", tensor));
    const attributes = {
      role: "button",
      tabindex: 0,
      title: tensor,
      "data-key": tensor,
      onclick: select,
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && select(event),
    };
    const classes = `span.expression.${tone}.${tensor === selected ? "current" : ""}`;
    parts.push(...coloured(letters.slice(at, from).join("")), h(classes, attributes, nested(link, letters, from, to, inner, selected)));
    at = to;
  }
  return [...parts, ...coloured(letters.slice(at, end).join(""))];
}

/** @param {string} text */
function coloured(text) {
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups ?? {}).find((name) => match.groups?.[name]);
    parts.push(text.slice(at, match.index), h(`span.${kind}`, {}, match[0]));
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at)];
}
