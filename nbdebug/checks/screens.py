"""Screens: cheap tests that the core makes on each execution. A check runs if its own trips."""

ALWAYS = 1
NONFINITE = 2  # the node meets a pattern of NaN and Inf, in and out, that is new to it
STALE_VIEW = 4  # it reads a view that has been written since; at executions 0, 1, 2, 4, 8...
ALL_ZERO = 8  # its result has turned to all zeros
# By bounds on its operands, an integer result may not fit its dtype, or has lost a fraction.
SUM = 16
DIFFERENCE = 32
PRODUCT = 64
POWER = 128
SUM_OF_PRODUCTS = 256
CAST = 512
STORE = 1024
INTEGER = 2032  # any of those
# The Recorder's own, for watches and filters.
WATCHED = 2048
BAD_RESULT = 4096
UNCOPIED = 8192
DRIFT = 16384  # a running total in low precision has strayed further from the exact sum
# These may trip in every pass of healthy code, so a node that keeps doing so is looked at ever
# less often.
CANCELLED = 32768  # the result is tiny beside an operand; also an array's first execution
LONG_SUM = 65536  # each element sums enough terms for their rounding to add up
HUGE_INVERSE = 131072  # the norms of the operand and the result multiply to nearly 1 / epsilon
COMPLEX = 262144  # an operand is complex
INDEX_ARRAY = 524288  # the index has an array or a list in it
NEGATIVE_INDEX = 1048576  # an index that was computed may be below zero
UNWRITTEN = 2097152  # an operand lies in memory from `np.empty` that is not yet full
REGULARLY = 4194304  # every execution
SAMPLED = 8355840  # any of those

FEW_ROUNDINGS = 128  # a difference of no more roundings than this has about two digits at most
