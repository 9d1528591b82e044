// A list of findings on its own.
import { bound, message } from "./controls.js";
import { verdictView } from "./verdict.js";

/** @param {import("./link.js").Link} link */
export default function findings(link) {
  const draw = (/** @type {import("./verdict.js").Verdict} */ verdict) =>
    verdict.cards.length + verdict.folded_count ? verdictView(verdict) : message("No findings.");
  return bound(link, ".findings", "verdict", draw);
}
