// Widgets on the history, which open into a panel: a cell's compact card, and the whole notebook.
import { action, bound } from "./controls.js";
import { h, put, sentence } from "./dom.js";
import { Link } from "./link.js";
import panel from "./panel.js";
import { excerptLine, headline } from "./verdict.js";

/**
 * @typedef {{cards: import("./verdict.js").Card[], more: string, hint: string}} Alerts
 * @typedef {{summary: string, headings: string[], figures: number[], omitted: string,
 *   entries: {key: string | number | null, texts: string[], tone: string}[]}} Section
 */

/** The panel takes the place of `closed` while the kernel has one open.
 * @param {Link} link
 * @param {HTMLElement} closed */
function opener(link, closed) {
  const [element, inner] = [h(""), new Link(link.model)];
  link.watch(["_title"], () => {
    const title = link.get("_title");
    inner.dispose();
    if (!title) return put(element, closed);
    put(element, h(".opened", {}, h("b.clip", {}, title), action("Close", () => link.act("close"))), panel(inner));
  });
  link.cleanups.push(() => inner.dispose());
  return element;
}

/** @param {Link} link */
export function alert(link) {
  /**
   * @param {import("./verdict.js").Card} card
   * @param {number} at */
  function row(card, at) {
    if (link.get("_dismissed").includes(at)) return h("p.dismissed", {}, "Dismissed while its line stays the same: ", sentence(card.title));
    const buttons = [action("Open", () => link.act("open"), "Show its causes and tensors"), action("Dismiss", () => link.act("dismiss", at))];
    const lines = card.excerpts.flatMap((excerpt) => excerpt.lines.map((line) => excerptLine(line, undefined)));
    return h(
      `.alert.${card.tone}`,
      {},
      h(".section", {}, h(".lead", {}, headline(card)), h("span.muted", {}, sentence(card.where)), h("span.controls.end", {}, buttons)),
      lines.length > 0 && h(".excerpt", {}, lines),
      [...card.sentences, card.remedy].map((text) => text && h("p", {}, sentence(text))),
    );
  }
  /** @param {Alerts} data */
  function draw({ cards, more, hint }) {
    const isLeft = link.get("_dismissed").length < cards.length;
    return [...cards.map(row), (isLeft || more) && h(".footer", {}, h("span", {}, sentence(hint)), more && action(more, () => link.act("open")))];
  }
  return opener(link, bound(link, ".alerts", "alerts", draw, ["_dismissed"]));
}

/** @param {Link} link */
export function notebook(link) {
  /**
   * @param {Section} section
   * @param {string} request what a click on a row asks for
   * @param {import("./dom.js").Child} [tool] */
  function table({ summary, headings, figures, entries, omitted }, request, tool) {
    const cells = (/** @type {string[]} */ texts) => texts.map((text, at) => h(figures.includes(at) ? "span.flush" : "span", { "data-heading": headings[at] }, text));
    const rows = entries.map(({ key, texts, tone }) =>
      h(`button.entry.${tone}`, key === null ? { disabled: true } : { onclick: () => link.act(request, key) }, cells(texts)),
    );
    return h(
      `.entries.${request}.padded`,
      {},
      h(".section", {}, h("b", {}, sentence(summary)), tool),
      rows.length > 0 && h(".ledger", {}, h(".entry.headings", {}, cells(headings)), rows),
      omitted && h("p.muted", {}, sentence(omitted)),
    );
  }
  const draw = (/** @type {Section[]} */ [cells, arrays]) => [
    table(cells, "open_cell", action("Refresh", () => link.act("refresh"))),
    table(arrays, "explain"),
    h(".footer", {}, "Click a cell for its panel, or an array for where it came from"),
  ];
  return opener(link, bound(link, "", "notebook", draw));
}
