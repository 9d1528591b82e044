"""Following the cell's work into Dask's tasks and into other processes."""
