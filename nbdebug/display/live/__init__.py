"""The widgets. Importing any of these modules loads ipywidgets."""
