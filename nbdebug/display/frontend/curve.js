// Lines through points that are given as shares of a chart's width and height.
import { svg } from "./dom.js";

const MOST_DOTS = 40;

/** A missing height breaks the line.
 * @param {[number, number | null][]} points
 * @param {number} series which colour and dash */
export function curve(points, series) {
  const moves = points.map(([x, y], at) => {
    const isJoined = at > 0 && points[at - 1][1] !== null;
    return y === null ? "" : `${isJoined ? "L" : "M"}${x} ${1 - y}h0`;
  });
  const dots = points.length <= MOST_DOTS ? moves.join("").replaceAll("L", "M") : "";
  const path = (/** @type {string} */ kind, /** @type {string} */ d) => svg(`path.curve.series-${series}.${kind}`, { d });
  return svg("g", {}, path("", moves.join("")), path("dots", dots));
}

/** @param {import("./dom.js").Child} curves */
export function plot(curves) {
  return svg("svg.plot", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, curves);
}
