// The strip for scrubbing through steps.
import { field, keys, menu, toggle } from "./controls.js";
import { grouped, h, put } from "./dom.js";

/**
 * @typedef {object} Steps
 * @property {[number, string][]} ticks a step, and "nan" or "inf" if it has any
 * @property {number} passes
 * @property {number} recorded
 * @property {number} loop
 * @property {[number, string][]} tasks names for the ticks, if they are tasks
 * @property {[number, string][]} loops
 */

/**
 * @param {import("./link.js").Link} link
 * @param {boolean} [offersAll] */
export function stepper(link, offersAll = false) {
  const [element, before, after] = [h(".stepper"), h("span.controls"), h("span.controls")];
  const move = (/** @type {number} */ distance) => () => link.act("move_step", distance);
  const strip = h(".ticks", {
    role: "slider",
    tabindex: 0,
    "aria-label": "Step",
    onkeydown: keys({ ArrowLeft: move(-1), ArrowRight: move(1), Home: move(-1e9), End: move(1e9) }),
    onpointerdown: (event) => (strip.setPointerCapture(event.pointerId), (asked = -1), scrub(event)),
    onpointermove: (event) => strip.hasPointerCapture(event.pointerId) && scrub(event),
  });
  element.append(before, strip, after);
  /** @type {Steps["ticks"]} */
  let ticks = [];
  let asked = -1;

  /** @param {PointerEvent} event */
  function scrub(event) {
    const { left, width } = strip.getBoundingClientRect();
    const at = Math.floor(((event.clientX - left) / width) * ticks.length);
    const [step] = ticks[Math.max(0, Math.min(at, ticks.length - 1))];
    if (step !== asked) link.act("set_step", (asked = step));
  }

  /** Whatever the kernel makes of the text, the box then shows the step in force.
   * @param {string} text */
  const enter = (text) => link.ask("enter_step", text).then(draw);

  link.watch(["_steps", "step"], draw);
  function draw() {
    /** @type {Steps | null} */
    const steps = link.view("steps");
    const step = link.get("step");
    ticks = steps?.ticks ?? [];
    element.hidden = !ticks.length;
    if (!steps || !ticks.length) return;
    strip.setAttribute("aria-valuenow", step ?? "");
    const unit = steps.tasks.length ? "task" : "step";
    strip.title = `${grouped(steps.recorded)} of ${grouped(steps.passes)} ${unit}s have records`;
    put(strip, ticks.map(([at, tone]) => h(`i.${tone || "zero"}.${at === step ? "current" : ""}`)));
    const chooseLoop = (/** @type {string} */ id) => link.act("choose_loop", Number(id));
    const chooseTask = (/** @type {string} */ at) => link.act("set_step", Number(at));
    const style = `width:${Math.max(String(steps.passes).length, 2) + 2}ch`;
    put(
      before,
      steps.loops.length > 1 && menu("Loop", steps.loops, steps.loop, chooseLoop),
      unit === "task"
        ? h("span.task-choice", {}, menu("Task", step === null ? [[-1, "every task"], ...steps.tasks] : steps.tasks, step ?? -1, chooseTask))
        : [h("span.muted", {}, "Step"), field("Step number", String(step ?? ""), enter, { placeholder: "all", style })],
    );
    put(after, offersAll && toggle(`all ${unit}s`, step === null, () => link.act("toggle_all_steps")));
  }
  return element;
}
