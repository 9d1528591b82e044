"""From source to tapped code and a table of sites, and giving that code to live functions.

docs/limits.md lists where tapped code can change a program. These lesser differences show too:

- A recorded array has one more weak reference, which `weakref.getweakrefcount` counts.
- In a class body, `x += y` reads `x` again, which a namespace from `__prepare__` can notice.
- `sys.getrecursionlimit()` is 60 higher, which leaves room for the recorder.
- If a function has moved in its file since the import, tracebacks and warnings give the line that
  it is on now.
- In Python 3.11, an error while testing the truth of a condition may mark the whole statement in
  the traceback, instead of the comparison.
- A generator that is made during a recording stays slower until it ends.
- `step` in pdb may enter nbdebug's own code, though `next` does not.
- Under `%time`, a large cell may get a `Compiler` line.
- In a cell that has a form feed or a Unicode line separator, IPython numbers the lines wrongly, and
  the source shown for later ops is off, as it is in tracebacks.

A statement that has met no array in 64 runs goes back to its plain form, behind a *gate*. It is
tapped again once an array is passed to its function, or it assigns, stores or passes one on. Of
that first run only the result is seen.
"""
