"""View models: what to show, as plain data that text, HTML, plots and widgets all draw."""
