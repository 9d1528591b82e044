// Keys that are typed in a widget are the widget's: to a notebook, `b` and `dd` add and delete cells.

/** @param {HTMLElement} root */
export function keepKeys(root) {
  root.tabIndex = -1;
  root.setAttribute("data-lm-suppress-shortcuts", "true");
  // JupyterLab answers a press of the mouse by giving the focus to the cell.
  root.addEventListener("click", (event) => {
    if (root.contains(document.activeElement)) return;
    const focusable = event.composedPath().find((part) => part instanceof Element && part.isConnected && part.matches("[tabindex], button, input, select, summary"));
    /** @type {HTMLElement} */ (focusable ?? root).focus({ preventScroll: true });
  }, true);
  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Tab") return;
    if (event.key === "Escape") return /** @type {HTMLElement | null | undefined} */ (root.parentElement?.closest(".jp-Cell"))?.focus();
    event.stopPropagation();
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (root.querySelector(".nbd-search input"))?.focus();
  });
}
