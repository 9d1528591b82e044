"""What reports to the Recorder: the taps in Python code, and the graph executor.

These edges between ops are missing from a Run:

- Python ints and bools carry none. A Python float does if it came from an array, unless it goes
  through a long stretch of arithmetic on floats alone.
- An array made from a list of more than 256 numbers or 4,096 arrays has edges only to the last of
  them, and to the first few with a NaN or Inf.
- An element is a feed if it comes from unpacking more than 64, or from iterating by other means
  than `for`, a comprehension, `zip` and `enumerate`.
- A comparison in a chain, such as `0 < a[i] < 1`, is no op. Its operands are recorded.
- A library's write to an argument is found by comparing the array before and after the call. Above
  256 KiB, the whole array is read only at calls 1, 2, 4, 8 and so on, and after any call that is
  slow enough to hide the cost. Otherwise about 4,000 elements are compared. A NaN that was written
  unseen is reported as arriving, where an op next reads it.
"""
