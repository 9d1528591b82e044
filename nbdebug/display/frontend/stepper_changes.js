// The tensors that an injection changes, before and after.
import { Columns } from "./columns.js";
import { bound, message, named } from "./controls.js";
import { h, sentence } from "./dom.js";
import { badge, badgeText, sparkline } from "./health.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"shape" | "min" | "max" | "bad" | "tone", string> & {bars: number[], negative_bars: number}} Summary
 * @typedef {{name: string, label: string, expression: string, is_tensor: boolean, is_override: boolean,
 *   before: Summary | null, after: Summary | null, largest: string}} Change
 * @typedef {Record<"headline" | "tone" | "problem" | "left_out", string> & {rows: Change[]}} Changes
 */

/** @param {Link} link */
export function changes(link) {
  /** @param {Changes} data */
  function draw({ headline, tone, problem, rows, left_out }) {
    const columns = [
      h("span.name-cell", {}, "Tensor"),
      h("span.code-cell", {}, rows.some((row) => row.expression) && "Code"),
      h("span.state", {}, "Before"),
      h("span.state", {}, "After"),
      h("span.largest", { title: "Among the elements that are finite both times" }, "Max change"),
    ];
    return [
      h(`.outcome.${tone}`, {}, h("b", {}, headline), problem && h("p", {}, sentence(problem))),
      rows.length > 0 && [h(".line.header", {}, columns), h(".viewport", {}, rows.map((row) => changeLine(link, row)))],
      left_out && message(sentence(left_out)),
    ];
  }
  const element = bound(link, ".changes", "changes", draw);
  const columns = new Columns(element, ".nbd-line", ["code", "sparkline", "stacked"]);
  link.watch(["_changes"], () => {
    /** @type {Change[]} */
    const rows = link.view("changes")?.rows ?? [];
    columns.measure({
      name: rows.map((row) => row.label),
      extent: rows.flatMap((row) => [row.before, row.after].map((value) => (value ? extentText(value) : "not computed"))),
    });
  });
  return element;
}

/**
 * @param {Link} link
 * @param {Change} change */
function changeLine(link, { name, label, expression, is_tensor, is_override, before, after, largest }) {
  const state = (/** @type {Summary | null} */ value) =>
    h("span.state", {}, value ? [sparkline(value.bars, value.negative_bars), extent(value)] : h("span.extent.muted", {}, "not computed"));
  return h(
    ".line",
    { "data-tensor": name, onclick: () => is_tensor && link.set({ selected: name }) },
    h("span.name-cell", { title: name }, named(label, is_override && " injected")),
    h("span.code-cell", { title: expression }, expression),
    state(before),
    state(after),
    h("span.largest", {}, largest),
  );
}

/** A value's range or, if it has any, its count of NaN and inf.
 * @param {Summary | null} value */
export function extent(value) {
  return h("span.extent", {}, value && (badge(value.bad, value.tone) || extentText(value)));
}

/** @param {Summary | null} value */
export function extentText(value) {
  return value ? badgeText(value.bad) || (value.min === value.max ? value.min : `${value.min} to ${value.max}`) : "";
}
