// Every kind of widget, by the `_kind` of its class in Python.
import comparison from "./comparison.js";
import detail from "./detail.js";
import { h } from "./dom.js";
import findings from "./findings.js";
import { keepKeys } from "./focus.js";
import { alert, notebook } from "./history.js";
import histogram from "./histogram.js";
import { Link } from "./link.js";
import panel from "./panel.js";
import profile from "./profile.js";
import progress from "./progress.js";
import { status } from "./status.js";
import stepper from "./stepper.js";
import table from "./table.js";
import timeline from "./timeline.js";
import styles from "./widgets.css";

/** @type {Record<string, (link: Link) => HTMLElement>} */
const KINDS = { alert, comparison, detail, findings, histogram, notebook, panel, profile, stepper, table, timeline };

/** Draw a widget in its frame. Returns what takes it away again.
 * @param {HTMLElement} root
 * @param {import("./link.js").Model} model */
export function mount(root, model) {
  const [link, kind] = [new Link(model), model.get("_entry")];
  root.append(h("style", {}, styles));
  root.append(...(kind === "progress" ? [progress(link, root)] : [KINDS[kind](link), status(link, root)]));
  keepKeys(root);
  link.cleanups.push(() => root.remove());
  return () => link.dispose();
}
