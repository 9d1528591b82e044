// What surrounds every widget: its styles, the kernel's notices, and a sign when it does not answer.
import { h, put } from "./dom.js";
import { Link } from "./link.js";

const PATIENCE_MS = 800;

/**
 * @typedef {object} Entry
 * @property {(link: Link) => HTMLElement} default
 * @property {(root: HTMLElement, link: Link) => void} [place] for a widget that is no cell's output
 */

/**
 * @param {Entry} entry
 * @param {string} css */
export function widget(entry, css) {
  /** @param {{model: import("./link.js").Model, el?: HTMLElement}} context */
  function start({ model, el }) {
    const link = new Link(model);
    // Without this attribute, typing "b" in the panel would insert a cell.
    const root = h(".live", { "data-lm-suppress-shortcuts": true }, h("style", {}, css));
    root.append(entry.default(link), status(link, root));
    root.addEventListener("keydown", (event) => focusFilter(root, event));
    link.cleanups.push(() => root.remove());
    if (el) el.append(root);
    else entry.place?.(root, link);
    return () => link.dispose();
  }
  return entry.place ? { initialize: start } : { render: start };
}

/**
 * @param {Link} link
 * @param {HTMLElement} root */
function status(link, root) {
  const bar = h(".status", { role: "status" });
  let timer = 0;
  link.watch(["_requests", "_answered", "_notice"], () => {
    const isWaiting = link.unanswered().length > 0;
    root.setAttribute("aria-busy", String(isWaiting));
    put(bar, link.get("_notice"));
    clearTimeout(timer);
    const complain = () => put(bar, "Waiting for the kernel. It is busy, or it has stopped.");
    if (isWaiting) timer = setTimeout(complain, PATIENCE_MS);
  });
  return bar;
}

/**
 * @param {HTMLElement} root
 * @param {KeyboardEvent} event */
function focusFilter(root, event) {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  root.querySelector("input")?.focus();
}
