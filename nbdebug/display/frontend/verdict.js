// The answer: a card for each finding, with its chain of causes and its source.
import { h, put, sentence } from "./dom.js";

/**
 * @typedef {number[] | null} Index
 * @typedef {{number: number, text: string, marks: [number, number, string][], note: string,
 *   tone: string, tensor: string | null, is_main: boolean, element: Index, when: string}} Line
 * @typedef {[label: string, tensor: string | null, tone: string, hint: string, isBeside: boolean,
 *   element: Index, cell: string, isFolded: boolean]} Stage
 * @typedef {Record<"tone" | "title" | "remedy" | "where" | "facts" | "operands" | "folded", string> & {
 *   sentences: string[], tensor: string | null, causes: string[], chain: Stage[], route: Stage[],
 *   excerpts: {label: string, lines: Line[]}[]}} Card
 * @typedef {{cards: Card[], notices: string[], folded: Card[], folded_count: number,
 *   unseen: string[], unseen_count: number}} Verdict
 * @typedef {((tensor: string, element: Index) => void) | undefined} Select
 */

/** @type {Record<string, string>} */
const ICONS = { fault: "!", warning: "!", info: "i", note: "i", clean: "✓" };

/** The first card is open, and the others open on a click.
 * @param {Verdict} verdict
 * @param {Select} [select] */
export function verdictView({ cards, notices, folded, folded_count, unseen, unseen_count }, select) {
  const notes = `${folded_count} harmless note${folded_count === 1 ? "" : "s"}`;
  const noteLine = (/** @type {Card} */ note) => [note.title, ...note.sentences, note.where].filter(Boolean).join(" · ");
  return h(
    ".verdict",
    {},
    cards.map((card, at) => (at ? foldedCard(card, select) : openCard(card, select))),
    notices.map((notice) => h("p.notice", {}, h("b", {}, "Note "), sentence(notice))),
    folded.length + unseen.length > 0 &&
      h(".asides", {}, aside(notes, folded.map(noteLine)), aside(`All that was not checked (${unseen_count})`, unseen)),
  );
}

/**
 * @param {string} summary
 * @param {string[]} items */
function aside(summary, items) {
  const list = h("ul", {}, items.map((item) => h("li", {}, sentence(item))));
  return items.length > 0 && h("details", {}, h("summary", {}, summary), list);
}

/** @param {Card} card */
export function headline({ tone, title }) {
  return [h("span.icon", { role: "img", "aria-label": tone }, ICONS[tone]), h("span.headline", {}, sentence(title))];
}

/**
 * @param {Card} card
 * @param {Select} select */
function openCard(card, select) {
  const words = h(".words", {}, h(".lead", {}, headline(card)), explanation(card));
  return h(`.card.${card.tone}`, {}, words, evidence(card, select));
}

/**
 * @param {Card} card
 * @param {Select} select */
function foldedCard(card, select) {
  const summary = h("summary.lead", {}, headline(card), h("span.muted.clip", {}, sentence(card.where)), h("span.twisty", {}, "▸"));
  const body = h(".card", {}, h(".words", {}, explanation(card)), evidence(card, select));
  return h(`details.more.${card.tone}`, {}, summary, body);
}

/**
 * @param {string | null} tensor
 * @param {Index} element
 * @param {Select} select */
function selecting(tensor, element, select) {
  return tensor && select ? { onclick: () => select(tensor, element) } : { disabled: true };
}

/** @param {Card} card */
function explanation(card) {
  const place = card.excerpts.length ? "" : [card.where, card.facts].filter(Boolean).join(" · ");
  return h(
    ".explanation",
    {},
    [place, ...card.sentences].map((text) => text && h("p", {}, sentence(text))),
    card.remedy && h("p.remedy", {}, sentence(card.remedy)),
  );
}

/** The source lines, over the chain of causes.
 * @param {Card} card
 * @param {Select} select */
function evidence(card, select) {
  const chain = card.chain.length > 0 && chainOf(card, select);
  return (card.excerpts.length > 0 || chain) && h(".evidence", {}, excerpts(card, select), chain);
}

/** From the first cause to the symptom, and on along its route. The middle of a long one opens on a click.
 * @param {Card} card
 * @param {Select} select */
function chainOf(card, select) {
  const [element, stages] = [h(".chain"), [...card.chain, ...card.route]];
  const firstFolded = stages.findIndex((stage) => stage[7]);
  /** @param {boolean} isOpen */
  function draw(isOpen) {
    const links = stages.map(([label, tensor, tone, hint, isBeside, index, cell, isFolded], at) => {
      const arrow = at > 0 && h("span.arrow", {}, isBeside ? "and" : "→");
      if (isFolded && !isOpen) return at === firstFolded && h("span.hop", {}, arrow, h("button.action", { onclick: () => draw(true) }, card.folded));
      const chip = `button.chip.${tone}.${at === card.chain.length - 1 ? "filled" : ""}`;
      return h("span.hop", {}, arrow, h(chip, { title: hint, ...selecting(tensor, index, select) }, label, cell && h("small", {}, ` ${cell}`)));
    });
    put(element, links, aside("Causes", card.causes));
  }
  draw(false);
  return element;
}

/**
 * @param {Card} card
 * @param {Select} select */
function excerpts(card, select) {
  const when = card.where.match(/step \d.*/)?.[0] ?? "";
  const parts = card.excerpts.map(({ label, lines }, at) => [
    h(".caption", {}, h("span", {}, label), h("span", {}, at === card.excerpts.length - 1 && sentence(when))),
    ...lines.map((line) => excerptLine(line, select)),
  ]);
  return parts.length > 0 && h(".excerpt", {}, parts.flat(), card.facts && h("p.tally", {}, sentence(card.facts)));
}

/**
 * @param {Line} line
 * @param {Select} select */
export function excerptLine({ number, text, marks, note, tone, tensor, is_main, element, when }, select) {
  const pieces = marks.flatMap(([start, end, markTone], at) => [
    [...text].slice(marks[at - 1]?.[1] ?? 0, start).join(""),
    h(`u.${markTone}`, {}, [...text].slice(start, end).join("")),
  ]);
  const values = note.split(/(-?\binf\b|\bNaN\b|\bnan\b)/).map((part, at) => (at % 2 ? h(part.endsWith("inf") ? "b.inf" : "b.nan", {}, part) : part));
  return h(
    `button.code-line.${is_main ? `main-line.${tone}` : ""}.${note.length + when.length < 12 ? "brief" : ""}`,
    selecting(tensor, element, select),
    h("span.number", {}, number),
    h("span.code", {}, pieces, [...text].slice(marks.at(-1)?.[1] ?? 0).join("")),
    h("span.values", {}, when && h("span.when", {}, when), values),
  );
}
