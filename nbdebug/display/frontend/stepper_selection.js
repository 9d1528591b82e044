// The stepper's selected node: its source, its value, and the box to inject into it.
import { action, bound, field, keys, message, statistics } from "./controls.js";
import { h, put, sentence } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {{number: number, text: string, marks: [number, number, string][], is_main: boolean}} Line
 * @typedef {Record<"node" | "label" | "op" | "layout" | "elements" | "note" | "refusal", string> & {
 *   tensor: string | null, statistics: [string, string, string][], inputs: [string, string][],
 *   outputs: string[], source: {label: string, lines: Line[]} | null, is_overridden: boolean}} Selection
 */

/** @param {Link} link */
export function selection(link) {
  return h(".side.padded", {}, bound(link, ".facts", "selection", (data) => facts(link, data)), injectBox(link));
}

/**
 * @param {Link} link
 * @param {Selection} data */
function facts(link, data) {
  const chip = (/** @type {string} */ name, label = name) =>
    h(`button.chip.${name === data.tensor ? "info" : ""}`, { title: name, onclick: () => link.set({ selected: name }) }, label);
  return [
    h(
      ".section",
      {},
      h("span.titles", { title: data.label }, h("b.title", {}, data.label), h("span.muted", {}, data.layout)),
      action("Run to here", () => link.act("run_to", data.node)),
    ),
    h(".origin", {}, h("span", {}, data.op, data.inputs.length > 0 && " · from"), data.inputs.map(([name, label]) => chip(name, label))),
    data.outputs.length > 0 && h(".origin", {}, "Outputs", data.outputs.map((name) => chip(name))),
    data.source && h(".excerpt", {}, h(".caption", {}, data.source.label), data.source.lines.map(codeLine)),
    data.statistics.length > 0 && statistics(data.statistics),
    data.elements && h("p.readout", {}, data.elements),
    data.note && h("p.muted", {}, data.note),
  ];
}

/** @param {Line} line */
function codeLine({ number, text, marks, is_main }) {
  const letters = [...text];
  const [start, end] = marks[0] ?? [0, 0];
  const part = (/** @type {number} */ from, /** @type {number} */ to) => letters.slice(from, to).join("");
  return h(
    `.code-line.${is_main ? "info.main-line" : ""}`,
    {},
    h("span.number", {}, number),
    h("span.code", {}, part(0, start), is_main && h("u", {}, part(start, end)), part(end, Infinity)),
  );
}

/** The field is made once, so that what was typed outlives a refusal and a change of selection.
 * @param {Link} link */
function injectBox(link) {
  const inject = () => link.act("inject", [link.view("selection").tensor, input.value]);
  const input = field("Expression to inject", "", () => {}, { placeholder: "np.clip(value, -1, 1)", onkeydown: keys({ Enter: inject }) });
  const form = h(".inject", {}, input, h("button.command.primary", { onclick: inject }, "Inject"));
  const hint = h("p.muted.hint");
  link.watch(["_selection"], () => {
    /** @type {Partial<Selection>} */
    const { tensor, refusal, is_overridden } = link.view("selection") ?? {};
    form.hidden = !tensor || Boolean(refusal);
    const removal = is_overridden && action("Remove the override", () => link.act("remove_override", tensor));
    put(hint, form.hidden ? refusal : [h("code", {}, "value"), " is the tensor's own value, and other names mean what they did at this op. ", removal]);
  });
  const problem = h("");
  link.watch(["_refusal"], () => put(problem, link.get("_refusal") && message(sentence(link.get("_refusal")), true)));
  return h("", {}, form, problem, hint);
}
