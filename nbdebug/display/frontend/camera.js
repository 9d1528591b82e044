// Pan and zoom for a drawing.
import { keys } from "./controls.js";

const DRAG_PX = 4;
const NUDGE_PX = 60;

export class Camera {
  /**
   * @param {HTMLElement} frame
   * @param {SVGElement} drawing */
  constructor(frame, drawing) {
    this.frame = frame;
    this.drawing = drawing;
    this.x = 0;
    this.y = 0;
    this.scale = 1;
    frame.addEventListener("pointermove", (event) => this.drag(event));
    frame.addEventListener("pointerdown", (event) => (this.grip = [event.clientX, event.clientY]));
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    const nudge = (/** @type {number} */ x, /** @type {number} */ y) => () => this.pan(x * NUDGE_PX, y * NUDGE_PX);
    const moves = { ArrowLeft: nudge(1, 0), ArrowRight: nudge(-1, 0), ArrowUp: nudge(0, 1), ArrowDown: nudge(0, -1) };
    frame.addEventListener("keydown", keys({ ...moves, "+": () => this.zoom(1.25), "-": () => this.zoom(0.8) }));
    this.grip = [0, 0];
  }

  /** Capturing the pointer only after it has moved leaves plain clicks to the boxes.
   * @param {PointerEvent} event */
  drag(event) {
    const [across, down] = [event.clientX - this.grip[0], event.clientY - this.grip[1]];
    const isDragging = this.frame.hasPointerCapture(event.pointerId) || Math.hypot(across, down) > DRAG_PX;
    if (event.buttons !== 1 || !isDragging) return;
    this.frame.setPointerCapture(event.pointerId);
    this.grip = [event.clientX, event.clientY];
    this.pan(across, down);
  }

  /** The wheel scrolls the notebook until the drawing has the focus.
   * @param {WheelEvent} event */
  wheel(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) this.zoom(0.998 ** event.deltaY, event.clientX - left, event.clientY - top);
    else if (this.frame.contains(document.activeElement)) this.pan(-event.deltaX, -event.deltaY);
    else return;
    event.preventDefault();
  }

  /**
   * @param {number} across
   * @param {number} down */
  pan(across, down) {
    this.x += across;
    this.y += down;
    this.drawing.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  /** @param {number} factor */
  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const change = Math.min(Math.max(this.scale * factor, 0.03), 3) / this.scale;
    this.scale *= change;
    this.pan((x - this.x) * (1 - change), (y - this.y) * (1 - change));
  }

  /** Show the whole drawing or, where that would be smaller than `least`, the part round a box.
   * @param {number[]} size
   * @param {number} least
   * @param {number[]} [box] */
  fit([width, height], least, [left, top, across, down] = [0, 0, width, 0]) {
    const { clientWidth, clientHeight } = this.frame;
    this.scale = Math.min(Math.max(Math.min(clientWidth / width, clientHeight / height), least), 1);
    const start = (/** @type {number} */ room, /** @type {number} */ length, /** @type {number} */ centre) => {
      const spare = room - length * this.scale;
      return spare > 0 ? spare / 2 : Math.min(Math.max(room / 2 - centre * this.scale, spare), 0);
    };
    this.x = start(clientWidth, width, left + across / 2);
    this.y = start(clientHeight, height, top + down / 2);
    this.pan(0, 0);
  }

  /** @param {number[]} box */
  centre([left, top, across, down]) {
    const { clientWidth, clientHeight } = this.frame;
    this.pan(clientWidth / 2 - (left + across / 2) * this.scale - this.x, clientHeight / 2 - (top + down / 2) * this.scale - this.y);
  }

  /** @param {number[]} box */
  shows([left, top]) {
    const [x, y] = [this.x + left * this.scale, this.y + top * this.scale];
    return x >= 0 && y >= 0 && x < this.frame.clientWidth - 40 && y < this.frame.clientHeight - 30;
  }
}
