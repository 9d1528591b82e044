// Building elements. Strings only ever become text nodes, so users' text is never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** An HTML element, as in `h("span.muted", {title: "…"}, "text")`. Classes get the prefix `nbd-`.
 * @param {string} selector
 * @param {Attributes} [attributes]
 * @param {Child[]} children */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, attributes, children);
}

/** The same for SVG.
 * @param {string} selector
 * @param {Attributes} [attributes]
 * @param {Child[]} children */
export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(element, classes, attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string[]} classes
 * @param {Attributes} attributes
 * @param {Child[]} children */
function fill(element, classes, attributes, children) {
  element.classList.add(...classes.filter(Boolean).map((name) => `nbd-${name}`));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "true");
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  put(element, ...children);
  return element;
}

/** Replace an element's children. The keyboard focus stays on a control with a `data-key`, or else nearby.
 * @param {Element} element
 * @param {Child[]} children */
export function put(element, ...children) {
  const active = document.activeElement;
  const hadFocus = element.contains(active);
  const key = hadFocus && active?.getAttribute("data-key");
  const nodes = children.flat(2).filter((child) => child || child === 0);
  element.replaceChildren(...nodes.map((child) => (child instanceof Node ? child : String(child))));
  const successor = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  for (const heir of hadFocus ? [successor, element.closest("[tabindex]")] : []) {
    const isSettled = document.activeElement !== document.body;
    if (!isSettled && (heir instanceof HTMLElement || heir instanceof SVGElement)) heir.focus({ preventScroll: true });
  }
}

/** Text in which backticks mark code.
 * @param {string} text */
export function sentence(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(2)}%`;
}

/** @param {number} count */
export function grouped(count) {
  return count.toLocaleString("en-US");
}

/** Scroll a box, and not the notebook, until a stretch of it shows.
 * @param {Element} box
 * @param {number} top
 * @param {number} height */
export function reveal(box, top, height) {
  const [above, below] = [box.scrollTop - top, top + height - box.scrollTop - box.clientHeight];
  if (Math.max(above, below) > 2 * height) box.scrollTop = top - Math.floor((box.clientHeight - height) / 2 / height) * height;
  else if (above > 0) box.scrollTop -= above;
  else if (below > 0) box.scrollTop += below;
}

/** Call when an element gets a new size: outputs are drawn before they are on the page.
 * @param {Element} element
 * @param {() => void} callback */
export function whenResized(element, callback) {
  // Waiting a frame lets the callback change sizes itself.
  new ResizeObserver(() => element.clientWidth && requestAnimationFrame(callback)).observe(element);
}
