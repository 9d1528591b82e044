"""Following the cell's work into Dask's tasks and into other processes.

Plain code travels, so pickles and Dask's keys stay the same, and the worker taps it. Records come
home beside the results, never inside them.

- For the length of a recording, hooks wrap a pool's calls and mark a Client's graphs. The statement
  of each function that is pickled by value is sent apart (instrument/shipping.py).
- In the worker (worker.py) one recording serves all of a cell's tasks, and each task is a pass of
  one loop. Dask's tasks are seen by wrapping `Task.__call__`, which is private, but is the only
  hook that runs in the task's thread and sees the parts of a fused one.
- Every worker sends totals (run/reports.py). Only the few that show every kind of event send
  executions and values.
- In the merge (run/gathering.py), nodes with one expression and call path become one. The workers'
  executions get ids in a gap that the kernel left when it first handed out a task, and are put in
  order by their own clocks. A bad value that arrived from another process gets an edge from the op
  that returned its like.

Dask's own tasks stand on the line that built their lazy array. A dataframe's, or xarray's, may
stand on the line that computed it. Dask's probing calls record nothing. A task that is retried
counts once, and what a failed attempt did is reported only if its error ends the cell. The index in
the whole array is given if the bad tensor is a whole chunk, and no fused step has reordered the
axes.

A worker that joins late, or is restarted, records too. One that does not answer holds the cell up
for at most five seconds each time that it is asked. Each task has one more annotation, and a
traceback from a worker names the cell where it said `<dynamic-code>`. A pool's workers each have
one more thread until the cell ends. If a pool is ended at once, the ops' counts may leave out its
last healthy tasks, and a note says how many.
"""
