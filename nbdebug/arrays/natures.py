"""What kind of thing a value is to the recorder. Its type alone decides."""

UNSEEN = 0  # a type that has not been classified yet
ARRAY = 1  # a tensor with storage, known by weak reference
SCALAR = 2  # an immutable tensor, known by its identity
TRUTH = 3  # a tensor whose objects are shared, such as np.True_, so that identity says nothing
FLOAT = 4  # Python's own
PLAIN = 5  # immutable, and no tensor: an int, a bool, None
TEXT = 6
SLICE = 7
SEQUENCE = 8  # a tuple or a list
CONTAINER = 9
FOREIGN = 10  # it looks like an array, and has no adapter
OTHER = 11
PROXY = 12  # it stands for a table, as `df.loc` and `df.groupby("k")` do
LENT = 13  # a tensor that is known by a stand-in: see loans.py
TRACED = 14  # a compiler's placeholder, which has no values yet

# Whether a lent tensor was written since it was last noted.
UNWRITTEN = 20
WRITTEN = 21
MAYBE_WRITTEN = 22  # its writes are not counted
