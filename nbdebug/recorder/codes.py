"""The core's constants. They are plain numbers, so that compiled code has them built in."""

# How an execution's outputs came about.
COMPUTED = 0
FOUND = 1  # it was there already: a feed, a constant or a variable
ALLOCATED = 2  # and not yet written, as by np.empty
IN_PLACE = 3  # an existing array was overwritten
STORED = 4  # it is the part of a target that was overwritten

# A form's traits. A row's `reads` has those of all its operands.
HAS_NAN = 1
HAS_INF = 2
BAD = 3
UNINITIALIZED = 4
STALE_VIEW = 8  # a view that an op made, whose memory has been written since
STALE_BAD = 16
TENSOR = 32  # a library's value
NUMBER = 64  # a Python float that was computed from tensors
INTEGRAL = 128
TABLE = 4096
COMPLEX = 32768
LASTING = 37088  # those five, which neither health nor a write changes
LEFTOVERS = 65536  # some of its elements may hold what was in the memory before
BAD_LITERAL = 256  # a NaN or an infinity that no recorded op gave
# These four are not an operand's traits: a source adds them to `reads`.
FLEETING = 512  # the result goes straight into an operator, and the program never has it
SUMMAND = 1024  # this op and that one both add, subtract or multiply, so no NaN or Inf is lost
UNCHANGED = 2048  # the result is a known array, and its latest row is still true of it
SHARING = 8192  # a store has replaced a table's column, and written to no memory that it had
PENDING = 16384  # and the core adds this one: a result is on a device, and will be checked late

# Why a row is kept.
SAMPLED = 1
WATCHED = 2
PINNED = 4
