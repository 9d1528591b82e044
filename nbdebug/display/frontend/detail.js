// The pane about the selected tensor.
import { bound, copyButton, statistics } from "./controls.js";
import { h } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { distribution } from "./histogram.js";

/**
 * @typedef {Record<"name" | "label" | "layout" | "where" | "code", string>
 *   & Record<"statistics" | "inputs", [string, string, string][]>} Detail
 */

/** @param {import("./link.js").Link} link */
export default function detail(link) {
  /** @param {[string, string, string]} input */
  const chip = ([name, label, tone]) =>
    h(`button.chip.${tone}`, { title: name, onclick: () => link.set({ selected: name }) }, label);
  /** @param {Detail} tensor */
  function draw(tensor) {
    const slicing = link.get("slicing");
    return [
      h(
        ".section",
        {},
        h("span.clip", { title: `${tensor.name}\n${tensor.layout}` }, h("b.title", {}, tensor.label), h("span.muted", {}, tensor.layout)),
        tensor.code && copyButton("Copy as code", tensor.code + (slicing && `[${slicing}]`)),
      ),
      h(".origin", {}, h("span", {}, tensor.where, tensor.inputs.length > 0 && " · from"), tensor.inputs.map(chip)),
      statistics(tensor.statistics),
    ];
  }
  return h(".detail.padded", {}, bound(link, ".facts", "detail", draw, ["slicing"]), distribution(link), heatMap(link));
}
