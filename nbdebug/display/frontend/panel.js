// The panel: the verdict, and tabs that share one selection.
import { bound, keys } from "./controls.js";
import detail from "./detail.js";
import { h, put } from "./dom.js";
import { graph } from "./graph.js";
import { layers } from "./layers.js";
import profile from "./profile.js";
import { source } from "./source.js";
import table from "./table.js";
import timeline from "./timeline.js";
import { verdictView } from "./verdict.js";

/** @typedef {import("./link.js").Link} Link */
/** @typedef {{verdict: import("./verdict.js").Verdict, totals: string, tabs: string[]}} Heading */

/** @type {Record<string, (link: Link, side: HTMLElement) => HTMLElement>} */
const TABS = { tensors: table, layers, source, graph, timeline, profile };

/** @param {Link} link */
export default function panel(link) {
  /** @type {import("./verdict.js").Select} */
  const select = (name, element) => link.act("follow_link", [name, element]);
  const verdict = bound(link, "", "heading", (/** @type {Heading} */ data) => verdictView(data.verdict, select));
  const tabs = bound(link, ".tabs", "heading", (data) => tabBar(link, data), ["tab"]);
  const [content, side] = [h("", { role: "tabpanel" }), detail(link)];
  /** @type {Record<string, HTMLElement>} */
  const panes = {};
  link.watch(["_heading"], () => (tabs.hidden = content.hidden = link.view("heading")?.tabs?.length === 0));
  // It stays so after the first table, or the list would jump about under the arrow keys.
  link.watch(["_sheet"], () => link.view("sheet") && content.classList.add("nbd-stacked"));
  link.watch(["tab"], () => {
    const tab = link.get("tab");
    put(content, (panes[tab] ??= TABS[tab](link, side)));
    if (tab !== "profile") content.querySelector(".nbd-side")?.append(side);
  });
  return h("", {}, verdict, tabs, content);
}

/**
 * @param {Link} link
 * @param {Heading} heading */
function tabBar(link, { tabs, totals }) {
  const current = link.get("tab");
  const turn = (/** @type {number} */ distance) => () => link.set({ tab: tabs.at((tabs.indexOf(current) + distance) % tabs.length) });
  const buttons = tabs.map((tab) => {
    const state = tab === current ? { "aria-selected": true, "data-key": "tab" } : { tabindex: -1 };
    return h("button", { role: "tab", ...state, onclick: () => link.set({ tab }) }, tab[0].toUpperCase() + tab.slice(1));
  });
  const onkeydown = keys({ ArrowRight: turn(1), ArrowLeft: turn(-1) });
  return [h("", { role: "tablist", onkeydown }, buttons), h("span.muted.clip", {}, totals)];
}
