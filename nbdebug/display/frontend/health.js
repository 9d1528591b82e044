// The small pictures of a tensor: sparkline, health bar and badge; and their legend.
import { grouped, h } from "./dom.js";

const PARTS = ["negative", "zero", "positive", "inf", "nan"];
const NAMES = ["negative", "zero", "positive", "±inf", "NaN"];

/**
 * @param {number[]} bars
 * @param {number} negativeBars */
export function sparkline(bars, negativeBars) {
  const tallest = Math.max(...bars);
  const columns = bars.map((count, at) => {
    const tone = count ? (at < negativeBars ? "negative" : "positive") : "zero";
    return h(`i.${tone}`, { style: `height:${count ? 2 + (16 * count) / tallest : 1}px` });
  });
  return h("span.sparkline", {}, columns);
}

/** @param {number[]} parts counts, in the order of PARTS */
export function healthBar(parts) {
  const title = parts.flatMap((count, at) => (count ? [`${grouped(count)} ${NAMES[at]}`] : [])).join(", ");
  const pieces = parts.map((count, at) => count > 0 && h(`i.${PARTS[at]}`, { style: `flex:${count}` }));
  return h("span.health", { title, role: "img", "aria-label": title }, pieces);
}

/** Only the origin of a fault gets a filled badge.
 * @param {string} text
 * @param {string} tone
 * @param {boolean} [isOrigin] */
export function badge(text, tone, isOrigin) {
  return text && h(`span.badge.${tone}${isOrigin ? ".filled" : ""}`, { title: text }, text.replace(/, .*/, " +"));
}

export function legend() {
  return h("span.legend", {}, PARTS.map((part, at) => h("span", {}, h(`i.${part}`), NAMES[at])));
}
