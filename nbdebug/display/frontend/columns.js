// Columns that are as wide as their text. Where they do not all fit, whole ones go: none is cut.
import { whenResized } from "./dom.js";

export class Columns {
  /** `stages` are what to give up, in order. The style sheets say how, by `[data-shed~=stage]`.
   * @param {HTMLElement} frame
   * @param {string} lines a selector for the rows that must not overflow
   * @param {string[]} stages
   * @param {() => void} [onFit] */
  constructor(frame, lines, stages, onFit = () => {}) {
    this.frame = frame;
    this.lines = lines;
    this.stages = stages;
    whenResized(frame, () => (this.fit(), onFit()));
  }

  /** Set `--nbd-NAME-letters` to each column's longest text so far, so that none jumps about.
   * @param {Record<string, (string | number)[]>} columns texts, or their lengths */
  measure(columns) {
    const { style } = this.frame;
    for (const [name, texts] of Object.entries(columns)) {
      const lengths = texts.map((text) => (typeof text === "number" ? text : text.length));
      const variable = `--nbd-${name}-letters`;
      style.setProperty(variable, String(Math.max(Number(style.getPropertyValue(variable)), ...lengths)));
    }
    this.fit();
  }

  /** For when the columns come to mean something else. */
  forget() {
    this.frame.removeAttribute("style");
  }

  fit() {
    const overflows = () => [...this.frame.querySelectorAll(this.lines)].some((line) => line.scrollWidth > line.clientWidth);
    for (let count = 0; this.frame.clientWidth && count <= this.stages.length; count++) {
      this.frame.dataset.shed = this.stages.slice(0, count).join(" ");
      if (!overflows()) break;
    }
  }
}
