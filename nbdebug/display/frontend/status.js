// The kernel's notices, and what a widget does while the kernel does not answer it.
import { h, put, whenResized } from "./dom.js";

const PATIENCE_MS = 800;
const GIVING_UP_MS = 5000;
const WAITING = "Waiting for the kernel. If no cell is running, run this cell again.";
const NOT_YET = "The interactive panel opens when the kernel answers. If no cell is running, run this cell again.";
const LOST = "This panel cannot reach the kernel. Run the cell again.";

/** The static output stays in a widget's place until the first answer, and returns if the kernel is lost.
 * @param {import("./link.js").Link} link
 * @param {HTMLElement} root */
export function status(link, root) {
  const bar = h(".status", { role: "status" });
  const kernel = link.model.widget_manager?.kernel;
  const statics = () => document.querySelectorAll(`.nbd-for-${link.get("_id")}`);
  // A saved state says that its requests were answered, so only an answer to the greeting counts.
  let [greeting, isGone, since, timer] = [Infinity, false, 0, 0];

  function update() {
    // JupyterLab would have the views built in a thread beside a running cell, and spoil its timings.
    if (greeting === Infinity && (link.get("_is_drawn") || kernel?.status !== "busy")) {
      greeting = link.nextRequest();
      since = 0;
      link.act("");
    }
    const isGreeted = greeting !== Infinity;
    const isWaiting = !isGreeted || link.unanswered().length > 0;
    since = isWaiting ? since || Date.now() : 0;
    const waited = since && Date.now() - since;
    if (isGreeted && waited > PATIENCE_MS && link.get("_answered") < greeting) link.reconnect().then((isNew) => isNew && link.act("resend"));
    const isLost = isGone || (waited > GIVING_UP_MS && kernel?.status === "idle");
    const isLive = link.get("_answered") >= greeting && link.get("_is_drawn") && !isLost;
    const hasStatic = statics().length > 0;
    statics().forEach((output) => output.toggleAttribute("hidden", isLive));
    root.classList.toggle("nbd-dormant", hasStatic && !isLive);
    root.setAttribute("aria-busy", String(isWaiting));
    const text = isLost ? LOST : waited > PATIENCE_MS ? (hasStatic && !isLive ? NOT_YET : WAITING) : link.get("_notice");
    if (bar.textContent !== text) put(bar, text);
    clearTimeout(timer);
    if (isWaiting && !isGone) timer = setTimeout(update, isGreeted ? PATIENCE_MS + 50 : 40);
  }

  link.watch(["_requests", "_answered", "_notice"], update);
  whenResized(root, update);
  link.onKernelGone(() => ((isGone = true), update()));
  link.cleanups.push(() => {
    clearTimeout(timer);
    statics().forEach((output) => output.removeAttribute("hidden"));
  });
  return bar;
}
