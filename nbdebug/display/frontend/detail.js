// The pane about the selected tensor.
import { bound, copyButton, statistics } from "./controls.js";
import { h } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { distribution } from "./histogram.js";
import { sheet } from "./sheet.js";

/**
 * @typedef {Record<"name" | "label" | "layout" | "where" | "remark", string> & {hasCode: boolean}
 *   & Record<"statistics" | "inputs", [string, string, string][]>} Detail
 */

/** @param {import("./link.js").Link} link */
export default function detail(link) {
  /** @param {[string, string, string]} input */
  const chip = ([name, label, tone]) =>
    h(`button.chip.${tone}`, { title: name, onclick: () => link.act("select", name) }, label);
  const code = () => link.ask("write_code").then(() => (link.get("_notice") ? "" : link.get("_code")));
  /** @param {Detail} tensor */
  function draw(tensor) {
    return [
      h(
        ".section",
        {},
        h("span.titles", { title: `${tensor.name}\n${tensor.layout}` }, h("b.title", {}, tensor.label), h("span.muted", {}, tensor.layout)),
        tensor.hasCode && copyButton("Copy as code", code),
      ),
      h(".origin", {}, h("span", {}, tensor.where, tensor.inputs.length > 0 && " · from"), tensor.inputs.map(chip)),
      tensor.remark && h("p.remark", {}, tensor.remark),
      statistics(tensor.statistics),
    ];
  }
  return h(".detail.padded", {}, bound(link, ".facts", "detail", draw), sheet(link), distribution(link, 2), heatMap(link));
}
