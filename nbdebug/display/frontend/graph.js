// The data flow, as the kernel laid it out.
import { Camera } from "./camera.js";
import { action, message, pane, segments } from "./controls.js";
import { grouped, h, put, svg, whenResized } from "./dom.js";
import { stepper } from "./steps.js";

/** @typedef {import("./link.js").Link} Link */
/**
 * @typedef {Record<"key" | "kind" | "label" | "caption" | "tone" | "time", string>
 *   & {box: number[], heat: number, path: boolean}} Box
 * @typedef {{boxes: Box[], edges: [number[], boolean][], size: number[], selected: string,
 *   omitted: number, note?: string, error?: string}} Graph
 */

const READABLE_SCALE = 0.8;

/**
 * @param {Link} link
 * @param {HTMLElement} side */
export function graph(link, side) {
  const [drawing, note, colouring, omitted] = [svg("g"), h(""), h(""), h("span")];
  const frame = h(".graph", { tabindex: 0, "aria-label": "Graph" }, note, svg("svg", {}, drawing));
  const camera = new Camera(frame, drawing);
  let colour = "health";
  /** @type {Graph | null} */
  let shown = null;
  /** @type {Box | undefined} */
  let clicked;

  /** @param {Box} box */
  function choose(box) {
    clicked = box;
    if (box.kind !== "open" && box.kind !== "closed") return link.act("select_node", box.key);
    link.act("toggle_scope", [box.key, box.kind === "closed"]);
  }

  function draw() {
    put(colouring, shown?.boxes?.some((box) => box.time) && segments([["health", "Health"], ["time", "Time"]], colour, (choice) => ((colour = choice), draw())));
    put(note, shown && !shown.boxes && message(shown.error ?? shown.note, !shown.note));
    if (!shown?.boxes) return put(drawing);
    const { boxes, edges, selected } = shown;
    const boxesOf = (/** @type {boolean} */ isOpen) =>
      boxes.filter((box) => (box.kind === "open") === isOpen).map((box) => boxView(box, box.key === selected, colour, choose));
    put(drawing, boxesOf(true), edges.toReversed().map(arrow), boxesOf(false));
    put(omitted, shown.omitted > 0 && `${grouped(shown.omitted)} more edges are left out`);
  }

  const boxFor = (/** @type {string | undefined} */ key, graph = shown) => graph?.boxes?.find((box) => box.key === key)?.box;
  const home = () => shown?.boxes && camera.fit(shown.size, READABLE_SCALE, boxFor(shown.selected));

  link.watch(["_graph"], () => {
    const before = shown;
    shown = link.view("graph");
    draw();
    // What was clicked stays under the pointer, and the zoom is the user's to change.
    const key = clicked?.key ?? before?.selected;
    const [was, is, selected] = [boxFor(key, before), boxFor(key), boxFor(shown?.selected)];
    const centre = (/** @type {number[]} */ box) => box[0] + box[2] / 2;
    if (!before?.boxes) home();
    else if (was && is) camera.pan((centre(was) - centre(is)) * camera.scale, (was[1] - is[1]) * camera.scale);
    if (selected && !clicked && !camera.shows(selected)) camera.centre(selected);
    clicked = undefined;
  });
  let width = 0;
  whenResized(frame, () => {
    if (frame.clientWidth && width !== frame.clientWidth) home();
    width = frame.clientWidth || width;
  });

  const zooms = [
    action("−", () => camera.zoom(0.8), "Zoom out"),
    action("+", () => camera.zoom(1.25), "Zoom in"),
    action("Fit", () => shown?.boxes && camera.fit(shown.size, 0)),
  ];
  return pane({
    tools: [colouring, h("span.controls.zooms", {}, zooms), stepper(link)],
    main: frame,
    side,
    footer: ["Thick: from cause to symptom · dashed: into the next pass · drag to pan, Ctrl+wheel to zoom", omitted],
  });
}

/**
 * @param {Box} part
 * @param {boolean} isSelected
 * @param {string} colour
 * @param {(box: Box) => void} choose */
function boxView(part, isSelected, colour, choose) {
  const { kind, label, caption, box, tone, time } = part;
  const [x, y, width, height] = box;
  const isOpen = kind === "open";
  const remark = colour === "time" ? time : tone === "nan" ? "NaN" : tone;
  const classes = [`${kind}-box`, colour === "health" && tone, part.path && "on-path", isSelected && "current"];
  const attributes = {
    transform: `translate(${x} ${y})`,
    role: "button",
    tabindex: 0,
    "aria-label": part.key,
    "data-key": part.key,
    style: colour === "time" && !isOpen && `--nbd-fill:color-mix(in srgb,var(--nbd-positive) ${part.heat * 40}%,var(--nbd-paper))`,
    onclick: () => choose(part),
    onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && choose(part),
  };
  return svg(
    `g.box.${classes.filter(Boolean).join(".")}`,
    attributes,
    svg("title", {}, [part.key, caption, time].filter(Boolean).join("\n")),
    svg("rect", { width, height, rx: kind === "feed" ? 16 : 6 }),
    svg("text.label", { x: 10, y: isOpen ? 18 : 16 }, isOpen ? "▾ " : kind === "closed" && "▸ ", label),
    !isOpen && svg("text.caption", { x: 10, y: 30 }, `${caption} `, svg("tspan", {}, remark)),
  );
}

/** @param {[number[], boolean]} edge */
function arrow([points, isOnPath]) {
  const [x, y] = points.slice(-2);
  const isBack = y < points[1];
  let d = `M${points[0]} ${points[1]}`;
  for (let at = 2; at < points.length; at += 2) {
    const [fromX, fromY, toX, toY] = points.slice(at - 2, at + 2);
    const [swing, pull] = isBack ? [90, 70] : [0, (toY - fromY) / 2];
    d += `C${fromX + swing} ${fromY + pull} ${toX + swing} ${toY - pull} ${toX} ${toY - (at + 2 === points.length ? 4 : 0)}`;
  }
  const classes = `g.edge.${isOnPath ? "on-path" : ""}.${isBack ? "back" : ""}`;
  return svg(classes, {}, svg("path", { d }), svg("polygon", { points: `${x},${y} ${x - 3.5},${y - 6} ${x + 3.5},${y - 6}` }));
}
