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
