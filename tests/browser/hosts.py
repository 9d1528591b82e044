"""A bare page that stands in for a notebook host, with widgets whose kernel is this process."""

import json
from contextlib import contextmanager

# What each host puts round a widget. VS Code and Colab define Jupyter's colours as white always.
_WHITE = "--jp-layout-color1:white;--jp-ui-font-color1:#000"
THEMES = {
    "lab light": ("", 'data-jp-theme-light="true"', "--jp-layout-color1:#fff"),
    "lab dark": ("", 'data-jp-theme-light="false"', "--jp-layout-color1:#212121"),
    "vscode light": ("", 'class="vscode-light"', f"{_WHITE};--vscode-editor-background:#fff"),
    "vscode dark": ("", 'class="vscode-dark"', f"{_WHITE};--vscode-editor-background:#1f1f1f"),
    "vscode contrast": (
        "",
        'class="vscode-high-contrast"',
        f"{_WHITE};--vscode-editor-background:#000",
    ),
    "vscode light contrast": (
        "",
        'class="vscode-high-contrast vscode-high-contrast-light"',
        f"{_WHITE};--vscode-editor-background:#fff",
    ),
    "colab light": ('theme="light"', "", f"{_WHITE};--colab-primary-surface-color:#fff"),
    "colab dark": ('theme="dark"', "", f"{_WHITE};--colab-primary-surface-color:#383838"),
}

_RENDER = """async (state) => {
    const listeners = {}, changed = {};
    const apply = (changes) => {
        const names = Object.keys(changes)
            .filter((name) => JSON.stringify(state[name]) !== JSON.stringify(changes[name]));
        Object.assign(state, changes);
        for (const name of names) [...listeners[`change:${name}`] ?? []].forEach((call) => call());
    };
    const model = {
        get: (name) => state[name],
        set: (name, value) => apply({[name]: (changed[name] = value)}),
        on: (event, call) => (listeners[event] ??= new Set()).add(call),
        off: (event, call) => listeners[event]?.delete(call),
        save_changes() {
            kernel({...changed}).then(apply);
            for (const name in changed) delete changed[name];
        },
    };
    const blob = new Blob([state._esm], {type: "text/javascript"});
    const module = await import(URL.createObjectURL(blob));
    window.dispose = module.default.render({model, el: document.getElementById("widget")});
}"""

# Text that is drawn outside the widget, or that a box cuts. Only an expression, or a scope in front
# of a name, may lose its end; and a label in the icicle chart, whose row is in the tree.
_CUT_TEXT = """(root) => {
    const found = [], texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const mayGo = "style, option, svg, .nbd-icicle, .nbd-clip, .nbd-more-text, .nbd-code-cell,"
        + ".nbd-sheet-frame";  // which scrolls
    for (let text; (text = texts.nextNode()); ) {
        const parent = text.parentElement, range = document.createRange();
        if (!text.data.trim() || parent.closest(mayGo) || !parent.checkVisibility()) continue;
        range.selectNode(text);
        const {left, right} = range.getBoundingClientRect();
        for (let box = parent; box !== root.parentElement; box = box.parentElement) {
            const edges = box.getBoundingClientRect();
            const holds = getComputedStyle(box).overflowX !== "visible"
                || box.matches(".nbd-line > *");
            if (holds && (left < edges.left - 1 || right > edges.right + 1)) {
                if (!parent.closest(".nbd-scope")) found.push(`${text.data} in ${box.className}`);
                break;
            }
        }
    }
    for (const label of root.querySelectorAll(".nbd-box text")) {
        const [text, box] = [label.getBBox(), label.parentNode.querySelector("rect").getBBox()];
        if (text.x + text.width > box.width) found.push(`${label.textContent} in its box`);
    }
    return found;
}"""

# WCAG's ratio for each text against the backgrounds under it, laid one over another.
_CONTRASTS = """(root) => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (colours) => {
        for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const found = [], texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        const parent = text.parentElement, under = [];
        if (!text.data.trim() || !parent.checkVisibility()) continue;
        if (parent.closest(".nbd-command:disabled, .nbd-action:disabled")) continue;
        for (let box = parent; box !== root.parentElement; box = box.parentElement)
            under.unshift(getComputedStyle(box).backgroundColor);
        const shape = parent.closest(".nbd-box:not(.nbd-open-box)")?.querySelector("rect");
        if (shape) under.push(getComputedStyle(shape).fill);
        const ink = getComputedStyle(parent)[parent instanceof SVGElement ? "fill" : "color"];
        const pair = [luminance(under), luminance([...under, ink])];
        found.push([Math.max(...pair) / Math.min(...pair), `${text.data} in ${parent.classList}`]);
    }
    return found;
}"""


def cut_text(root):
    root.evaluate("async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }")
    return root.evaluate(_CUT_TEXT)


def lowest_contrast(root):
    """The ratio, and the text that has it."""
    return tuple(min(root.evaluate(_CONTRASTS)))


def set_theme(page, name):
    page.evaluate(
        """([ofPage, ofBody, variables]) => {
            const model = new DOMParser().parseFromString(
                `<html ${ofPage} style="${variables}"><body ${ofBody}>`, "text/html");
            for (const part of ["documentElement", "body"]) {
                const [real, wanted] = [document[part], model[part].attributes];
                for (const {name} of [...real.attributes]) real.removeAttribute(name);
                for (const {name, value} of wanted) real.setAttribute(name, value);
            }
        }""",
        THEMES[name],
    )


class Host:
    def __init__(self, page):
        self.page, self.widget = page, None
        self.root = page.locator(".nbd-live")
        self.is_answering = True
        self.problems = []
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.route("**/*", lambda route: route.abort())
        page.expose_function("kernel", self._answer)

    def _answer(self, changes):
        if not self.is_answering:
            return {}
        self.widget.set_state(changes)
        return {name: value for name, value in self._state().items() if name != "_requests"}

    def _state(self):
        return json.loads(json.dumps(self.widget.get_state()))

    def show(self, widget, width=1000, before=""):
        self.page.evaluate("window.dispose?.()")  # its timers would outlive the page's content
        self.widget = widget
        self.page.set_content(f'<!doctype html>{before}<div><div id="widget"></div></div>')
        self.set_width(width)
        self.page.evaluate(_RENDER, self._state())
        self.page.wait_for_selector(".nbd-status", state="attached")
        if self.is_answering:
            self.settle()
        return self.root

    def set_width(self, width):
        self.page.evaluate("width => widget.parentElement.style.width = `${width}px`", width)

    def settle(self):
        self.page.wait_for_selector(".nbd-live[aria-busy=false]", state="attached")


@contextmanager
def open_host(browser):
    page = browser.new_page(viewport={"width": 1440, "height": 1200})
    try:
        yield Host(page)
    finally:
        page.close()
