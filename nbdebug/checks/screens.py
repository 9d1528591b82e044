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
