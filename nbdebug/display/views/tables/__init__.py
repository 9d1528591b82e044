"""Views of pandas' and xarray's tables, and of sparse matrices."""
