// All that anywidget has to load. It drops a widget's messages for ever if that takes over 2 s,
// so the rest is unpacked afterwards, and once for the whole page.
import theme from "./theme.css";

/** @typedef {import("./link.js").Model} Model */

/** @type {Map<string, Promise<typeof import("./widgets.js")>>} */
const loaded = (/** @type {any} */ (globalThis).nbdebugScripts ??= new Map());

/** @param {string} packed what live/bundle.py made */
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const url = URL.createObjectURL(new Blob([await new Response(stream).text()], { type: "text/javascript" }));
  return import(url).finally(() => URL.revokeObjectURL(url));
}

/** @param {{model: Model, el?: HTMLElement}} context */
function start({ model, el }) {
  const [root, style] = [document.createElement("div"), document.createElement("style")];
  root.className = "nbd-live";
  style.textContent = theme;
  root.append(style);
  el?.append(root);
  const packed = model.get("_script");
  const script = loaded.get(packed) ?? unpack(packed);
  loaded.set(packed, script);
  const mounted = script.then(({ mount }) => mount(root, model));
  mounted.catch((error) => {
    loaded.delete(packed);
    root.append(`nbdebug could not load this widget (${error}). Reload the page, in a recent browser.`);
  });
  return () => void mounted.then((dispose) => dispose());
}

export default {
  // The progress card is no cell's output, so nothing would render it.
  initialize: (/** @type {{model: Model}} */ { model }) => (model.get("_entry") === "progress" ? start({ model }) : undefined),
  render: start,
};
