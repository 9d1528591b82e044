// The small pictures of a tensor: sparkline, health bar and badge; and their legend.
import { grouped, h } from "./dom.js";

const PARTS = ["negative", "zero", "positive", "inf", "nan", "other", "gap"]; // only tables have the last two
const NAMES = ["negative", "zero", "positive", "±inf", "NaN", "present", "missing"];

/**
 * @param {number[]} bars
 * @param {number} negativeBars */
export function sparkline(bars, negativeBars, isAllZero = false) {
  const tallest = Math.max(...bars);
  const columns = bars.map((count, at) => {
    const tone = count && !isAllZero ? (at < negativeBars ? "negative" : "positive") : "zero";
    return h(`i.${tone}`, { style: `height:${count ? 2 + (16 * count) / tallest : 1}px` });
  });
  return h("span.sparkline", {}, columns);
}

/** @param {{parts: number[], is_estimate: boolean}} row whose counts are in the order of PARTS */
export function healthBar({ parts, is_estimate }) {
  const amount = (/** @type {number} */ at) => (is_estimate && at < 3 ? `about ${compact(parts[at])}` : grouped(parts[at]));
  const title = parts.flatMap((count, at) => (count ? [`${amount(at)} ${NAMES[at]}`] : [])).join(", ");
  const pieces = parts.map((count, at) => count > 0 && h(`i.${PARTS[at]}`, { style: `flex:${count}` }));
  return h("span.health", { title, role: "img", "aria-label": title }, pieces);
}

/** Only the origin of a fault gets a filled badge.
 * @param {string} text
 * @param {string} tone
 * @param {boolean} [isOrigin] */
export function badge(text, tone, isOrigin) {
  return text && h(`span.badge.${tone}${isOrigin ? ".filled" : ""}`, { title: text }, badgeText(text));
}

/** @param {string} text such as "1,200 NaN, 3 inf" */
export function badgeText(text) {
  return text.replace(/, .*/, " +").replace(/\d+(,\d+)+/, (count) => compact(Number(count.replaceAll(",", ""))));
}

/** @param {number} count */
function compact(count) {
  return count.toLocaleString("en-US", { notation: "compact" });
}

export function legend() {
  return h("span.legend", {}, PARTS.slice(0, 5).map((part, at) => h("span", {}, h(`i.${part}`), NAMES[at])));
}
