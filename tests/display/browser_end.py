"""Stands in for the browser: sends a widget the messages that frontend/link.js does."""


def act(widget, action, argument=None, **state):
    widget.set_state({**state, "_requests": [[widget._answered + 1, action, argument]]})


def change(widget, **state):
    act(widget, "", **state)


def labels(widget):
    return [line["row"]["label"] for line in widget.view_data("table")["lines"] if "row" in line]
