// A heat map of one plane of a tensor, with exact values under the pointer.
import { action, bound, field, keys, message, sectionHeading } from "./controls.js";
import { grouped, h, put } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {{shape: number[], slicing: string, fixed: [number, number][], columns: number,
 *   offsets: number[], texts: string[], levels: (number | string)[], low: string, high: string,
 *   row_labels: string[], column_labels: string[], transposed: boolean, block: number}} Elements
 * @typedef {{elements?: Elements, cursor: number[] | null, next: string, problem: string,
 *   note?: string, dimensions: Dimension[], isQuiet: boolean}} HeatMap
 * @typedef {[name: string, labels: Record<number, string>]} Dimension
 */

/** @type {Record<string, string>} */
const GLYPHS = { nan: "×", inf: "∞" };
const MOST_LABELLED = { columns: 4, cells: 24, letters: 32 };

/** @param {Link} link */
export function heatMap(link) {
  /** @param {HeatMap} data */
  function draw({ elements, cursor, next, problem, note, dimensions, isQuiet }) {
    if (!elements) return note && message(note);
    const { shape, offsets, texts, levels, block } = elements;
    const cursorAt = cursor ? offsets.indexOf(cursor.reduce((sum, at, axis) => sum * shape[axis] + at, 0)) : -1;
    const readout = h("span.readout");
    /** @param {number} at */
    function read(at) {
      if (at < 0) return put(readout, h("span.muted", {}, block > 1 ? "Click a cell to zoom in" : "Point at a cell"));
      const tone = GLYPHS[levels[at]] && !(isQuiet && levels[at] === "nan") ? levels[at] : "";
      const index = unravel(offsets[at], shape).map((n, axis) => (dimensions[axis] ? `${dimensions[axis][0]}=${dimensions[axis][1][n]}` : n));
      put(readout, `[${index.join(", ") || "()"}] = `, h(`b.${tone}`, {}, texts[at]));
    }
    read(cursorAt);
    return [
      sectionHeading("Elements", scale(elements)),
      (shape.length > 2 || block > 1 || link.get("slicing")) && slicer(link, elements, dimensions),
      problem && message(problem, true),
      h(dimensions.length && isQuiet ? ".quiet" : "", {}, grid(link, named(elements, dimensions), cursorAt, read)),
      h(".section", {}, readout, next && action(next === "nan" ? "Next NaN ›" : "Next inf ›", () => link.act("next_bad", next))),
    ];
  }
  return bound(link, ".heat-map", "heat_map", draw);
}

/**
 * @param {number} offset
 * @param {number[]} shape */
function unravel(offset, shape) {
  return shape.map((length, axis) => Math.floor(offset / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % length);
}

/** With a labelled array's names and labels at the ends of the plane.
 * @param {Elements} elements
 * @param {Dimension[]} dimensions */
function named(elements, dimensions) {
  const free = dimensions.filter((_, axis) => !elements.fixed.some(([other]) => other === axis));
  const [down, across] = elements.transposed ? [free[1], free[0]] : [free[0], free.at(-1)];
  if (!down || !across) return elements;
  /**
   * @param {string[]} ends
   * @param {Dimension} dimension */
  function labelled(ends, [name, labels]) {
    const drawn = Object.values(labels);
    const [first, last] = Number(ends[0]) > Number(ends[1]) ? [drawn.at(-1), drawn[0]] : [drawn[0], drawn.at(-1)];
    return ends[0] ? [`${name} ${first}`, first === last ? `${name} ${first}` : `${last}`] : ends;
  }
  return { ...elements, row_labels: labelled(elements.row_labels, down), column_labels: labelled(elements.column_labels, across) };
}

/** @param {Elements} elements */
function scale({ low, high, levels }) {
  if (low === high) return null;
  const numbers = levels.filter((level) => typeof level === "number");
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const style = `background:linear-gradient(90deg,${colour(least)},${colour(0)} ${(100 * least) / (least - most)}%,${colour(most)})`;
  return h("span.scale", {}, low, h("i", { style }), high);
}

/** @param {number} level from -100 to 100 */
function colour(level) {
  return `color-mix(in srgb,var(--nbd-${level < 0 ? "negative" : "positive"}) ${Math.abs(level)}%,var(--nbd-wash))`;
}

/**
 * @param {Link} link
 * @param {Elements} elements
 * @param {Dimension[]} dimensions */
function slicer(link, { slicing, fixed, shape }, dimensions) {
  /** @param {[number, number]} place */
  function walker([axis, position]) {
    const go = (/** @type {number} */ distance) => () => {
      const parts = slicing.split(", ");
      parts[axis] = String((position + distance + shape[axis]) % shape[axis]);
      link.act("set_slicing", parts.join(", "));
    };
    const button = (/** @type {string} */ text, /** @type {string} */ word, /** @type {number} */ distance) =>
      h("button.action", { onclick: go(distance), "aria-label": `${word} on axis ${axis}`, "data-key": word + axis }, text);
    const name = dimensions[axis] ? `${dimensions[axis][0]} ${dimensions[axis][1][position]}` : `axis ${axis}`;
    return shape[axis] > 1 && h("span.walker", {}, button("‹", "Previous", -1), name, button("›", "Next", 1));
  }
  return h(
    ".slicer",
    {},
    field("Slice", slicing, (text) => link.act("set_slicing", text)),
    fixed.map(walker),
    /\d:/.test(slicing) && action("Zoom out", () => link.act("set_slicing", slicing.replace(/\d+:[-\d:]*/g, ":"))),
  );
}

/**
 * @param {Link} link
 * @param {Elements} elements
 * @param {number} cursorAt
 * @param {(at: number) => void} read */
function grid(link, { levels, texts, columns, offsets, block, row_labels, column_labels, transposed }, cursorAt, read) {
  const isLabelled = columns <= MOST_LABELLED.columns && levels.length <= MOST_LABELLED.cells;
  const cells = levels.map((level, at) => {
    const style = typeof level === "number" && `background:${colour(isLabelled ? level * 0.4 : level)}`;
    const text = level === "plain" ? texts[at] : isLabelled ? rounded(texts[at], MOST_LABELLED.letters / columns) : GLYPHS[level];
    return h(`i.${style ? "" : level}.${at === cursorAt ? "current" : ""}`, { style }, text);
  });
  const under = (/** @type {Event} */ event) => cells.indexOf(/** @type {HTMLElement} */ (event.target));
  const choose = (/** @type {number} */ at, action = block > 1 ? "zoom_to" : "point_at") =>
    at in offsets && link.act(action, offsets[at]);
  const move = (/** @type {number} */ distance) => () => choose(cursorAt < 0 ? 0 : cursorAt + distance, "point_at");
  const rows = Math.ceil(cells.length / columns);
  const sheet = h(
    isLabelled || levels[0] === "plain" ? ".cells.labelled" : ".cells",
    {
      tabindex: 0,
      "data-key": "cells",
      "aria-label": "Elements",
      style: `grid-template:repeat(${rows},${Math.max(Math.min(Math.floor(120 / rows), 22), 5)}px)/repeat(${columns},minmax(0,1fr))`,
      onpointerover: (event) => under(event) >= 0 && read(under(event)),
      onpointerleave: () => read(cursorAt),
      onclick: (event) => choose(under(event)),
      onkeydown: keys({ ArrowRight: move(1), ArrowLeft: move(-1), ArrowDown: move(columns), ArrowUp: move(-columns), Enter: () => choose(cursorAt) }),
    },
    cells,
  );
  const ends = (/** @type {string[]} */ labels) => [...new Set(labels)].map((label) => h("span", {}, label));
  const [first, last] = ends(column_labels);
  const remarks = [transposed && "transposed", block > 1 && `1 cell ≈ ${grouped(block)}`].filter(Boolean);
  const across = h(".column-ends", {}, first, remarks.length > 0 && h("span", {}, remarks.join(" · ")), last);
  return h(".plane", {}, h(".row-ends", {}, ends(row_labels)), sheet, across);
}

/** A number in fewer digits, so that a cell does not cut off its exponent. The readout has them all.
 * @param {string} text
 * @param {number} letters */
function rounded(text, letters) {
  /** @param {number} digits */
  const shortened = (digits) => text.replace(/\d[\d.]*(e[-+]?\d+)?/g, (number) => Number(number).toPrecision(digits).replace("e+", "e"));
  return [text, ...[6, 4, 3, 2].map(shortened)].find((choice) => choice.length <= letters) ?? shortened(1);
}
