"""Calls of JAX's transformed functions, and what can be learnt from their jaxprs.

A jitted call is replayed from `Recorder.look_inside`, just before its own row would count as an
origin. The replay skips `jax.debug.print`, and refuses a function with a callback. Donated
arguments are copied before each call, since a replay would need them. No tap calls `jnp`, which
would be traced. The private names that are used are `_jit_info`, an equation's `source_info` and
`jax._src.core`, whose public twin would add two dozen modules to the program's.

Indices are checked at calls 1, 2, 3, 5, 9, 17 and so on, and only if integer arithmetic gives them
from the arguments. In a `scan` or a `fori_loop` that is for the first and last passes, and in a
`cond` only if such arithmetic also picks the branch. They are not checked if an argument has the
program's own `tree_flatten` or `__hash__`, which would run again. Those do run once more when a NaN
or an inf is traced.
"""
