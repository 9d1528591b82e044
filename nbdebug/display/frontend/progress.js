// The card under a long cell. It joins the page directly: an output would be saved with the notebook.
import { bound } from "./controls.js";
import { curve, plot } from "./curve.js";
import { h, percent, sentence } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {{name: string, latest: string, bad: boolean, log: boolean,
 *   points: [number, number | null][]}} Curve
 * @typedef {Record<"title" | "loop" | "facts" | "slowed", string> & {share: number | null, curves: Curve[]}} Progress
 */

/** Only JupyterLab and Notebook give a widget the kernel, which is the one way to interrupt it.
 * @param {Link} link
 * @param {HTMLElement} root */
export default function progress(link, root) {
  const kernel = link.model.widget_manager?.kernel;
  const stop = kernel?.interrupt && h("button.field.stop", { onclick: interrupt }, "Stop");
  function interrupt() {
    kernel.interrupt();
    // A double click is one Stop. The button returns in case the program caught the interrupt.
    Object.assign(stop, { disabled: true, textContent: "Stopping" });
    setTimeout(() => Object.assign(stop, { disabled: false, textContent: "Stop" }), 3000);
  }
  link.reconnect(); // The kernel is too busy to answer a test of whether this is needed.
  link.onKernelGone(() => link.dispose());
  link.watch(["cell"], () => moveToCell(root, link));
  return h(".progress.padded", {}, bound(link, "", "progress", draw), stop);
}

/** @param {Progress} data */
function draw({ title, loop, facts, share, curves, slowed }) {
  const small = (/** @type {Curve} */ { name, latest, bad, log, points }) =>
    h("", {}, h(".section", {}, h("code.clip", {}, name, log && " (log)"), h(bad ? "b.nan" : "b", {}, latest)), h(".trace", {}, plot(curve(points, 0))));
  return [
    h(".summary", {}, h("b", {}, title), h("code.clip", {}, loop), h("span.muted", {}, facts)),
    share !== null && h(".meter", { role: "progressbar", "aria-valuenow": Math.round(share * 100) }, h("i", { style: `width:${percent(share)}` })),
    slowed && h("p.remark", {}, sentence(slowed)),
    curves.length > 0 && h(".traces", {}, curves.map(small)),
  ];
}

/** In the running cell, above its output, where that can be found; else in a corner of the page.
 * @param {HTMLElement} root
 * @param {Link} link */
function moveToCell(root, link) {
  const cells = [...(link.model.widget_manager?.context?.model?.cells ?? [])];
  const index = cells.findIndex((cell) => cell.id === link.get("cell"));
  const running = [...document.querySelectorAll(`.jp-CodeCell[data-windowed-list-index="${index}"]`)].filter((cell) =>
    cell.querySelector(".jp-InputPrompt")?.textContent?.includes("*"),
  );
  root.classList.toggle("nbd-in-cell", running.length === 1);
  root.classList.toggle("nbd-floating", running.length !== 1);
  if (running.length === 1) running[0].insertBefore(root, running[0].querySelector(":scope > .jp-Cell-outputWrapper"));
  else document.body.append(root);
}
