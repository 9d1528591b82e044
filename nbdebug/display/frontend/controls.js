// Buttons, fields and frames that every view uses.
import { h, put } from "./dom.js";

/** @typedef {import("./link.js").Link} Link */
/** @typedef {import("./dom.js").Child} Child */

/** An element that is drawn again when a view, or one of some other traits, changes.
 * @param {Link} link
 * @param {string} selector
 * @param {string} view
 * @param {(data: any) => Child} draw
 * @param {string[]} [traits] */
export function bound(link, selector, view, draw, traits = []) {
  const element = h(selector);
  link.watch([`_${view}`, ...traits], () => {
    const data = link.view(view);
    put(element, data && (data.error ? message(data.error, true) : draw(data)));
  });
  return element;
}

/**
 * @param {Child} text
 * @param {boolean} [isError] */
export function message(text, isError = false) {
  return h(isError ? "p.message.problem" : "p.message", { role: isError && "alert" }, text);
}

/** A tensor's name, and what it stands for. That gives way first, then the scope, and never the name.
 * @param {string} name
 * @param {string | false} [more] */
export function named(name, more) {
  const cut = name.lastIndexOf("/", name.length - 2) + 1;
  return [cut > 0 && h("span.scope", {}, h("bdi", {}, name.slice(0, cut))), h("b", {}, name.slice(cut)), more && h("span.more-text", {}, more)];
}

/** A button that looks like a link.
 * @param {string} label
 * @param {(event: Event) => unknown} onclick
 * @param {string} [title] */
export function action(label, onclick, title) {
  return h("button.action", { onclick, title, "data-key": label }, label);
}

/**
 * @param {string} label
 * @param {boolean} isOn
 * @param {() => unknown} onclick */
export function toggle(label, isOn, onclick) {
  return h("button.toggle", { onclick, "aria-pressed": String(isOn), "data-key": label }, label);
}

/** One choice among a few.
 * @template T
 * @param {[T, Child][]} choices
 * @param {T} chosen
 * @param {(choice: T) => unknown} choose */
export function segments(choices, chosen, choose) {
  const buttons = choices.map(([value, label]) => {
    const state = { "aria-pressed": String(value === chosen), "data-key": `choice ${value}` };
    return h("button", { ...state, onclick: () => choose(value) }, label);
  });
  return h(".segments", { role: "group" }, buttons);
}

/** One choice among many.
 * @param {string} label
 * @param {[string | number, string][]} choices
 * @param {string | number} chosen
 * @param {(choice: string) => unknown} choose */
export function menu(label, choices, chosen, choose) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const onchange = (/** @type {any} */ event) => choose(event.target.value);
  return h("select.field", { "aria-label": label, "data-key": label, onchange }, options);
}

/** A text field that reports on Enter or on leaving it.
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => unknown} enter
 * @param {import("./dom.js").Attributes} [attributes] */
export function field(label, value, enter, attributes = {}) {
  const onchange = () => input.value !== value && enter((value = input.value));
  const common = { "aria-label": label, "data-key": label, spellcheck: "false", autocomplete: "off" };
  // JupyterLab cancels Enter, so the browser's own change event does not follow it.
  const events = { onchange, onkeydown: keys({ Enter: onchange }) };
  const input = /** @type {HTMLInputElement} */ (h("input.field", { ...common, ...events, value, ...attributes }));
  return input;
}

/** A filter that reports as the user types.
 * @param {string} placeholder
 * @param {(text: string) => unknown} type */
export function search(placeholder, type) {
  const input = field("Filter", "", () => {}, { placeholder, oninput: () => type(input.value) });
  return { input, element: h("label.search", {}, input, h("kbd", {}, "/")) };
}

/**
 * @param {string} label
 * @param {() => string | Promise<string>} source gives the text, or nothing if there is none */
export function copyButton(label, source) {
  const button = action(label, onclick);
  async function onclick() {
    const text = await source();
    if (!text) return;
    await copy(text, button);
    put(button, "Copied");
    setTimeout(() => put(button, label), 1200);
  }
  return button;
}

/** Pages served without TLS have no clipboard API, so they copy a selection.
 * @param {string} text
 * @param {HTMLElement} beside */
async function copy(text, beside) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const holder = field("Text to copy", text, () => {});
    beside.after(holder);
    holder.select();
    document.execCommand("copy");
    holder.remove();
  }
}

/** Label, figure and tone.
 * @param {[string, string, string][]} figures */
export function statistics(figures) {
  const pairs = figures.map(([label, text, tone]) => {
    const [count, whole] = tone ? text.split(" of ") : [text];
    return h("", {}, h("small", {}, label), h("", {}, h(`b.${tone}`, {}, count), whole && ` of ${whole}`));
  });
  return h(".statistics", {}, pairs);
}

/**
 * @param {Child} title
 * @param {Child[]} controls */
export function sectionHeading(title, ...controls) {
  return h(".section", {}, h("b", {}, title), h("span.controls", {}, ...controls));
}

/** The usual arrangement of a tab.
 * @param {{tools: Child[], above?: Child, main: Child, side?: Child, footer?: Child[]}} parts */
export function pane({ tools, above, main, side, footer }) {
  return h(
    ".pane",
    {},
    h(".toolbar", {}, ...tools),
    above,
    h(side ? ".body.split" : ".body", {}, h(".main", {}, main), side && h(".side", {}, side)),
    footer && h(".footer", {}, footer.map((part) => h("span", {}, part))),
  );
}

/** Handle some keys, and leave the rest to the page.
 * @param {Record<string, () => unknown>} handlers */
export function keys(handlers) {
  return (/** @type {KeyboardEvent} */ event) => {
    if (!handlers[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    handlers[event.key]();
  };
}
