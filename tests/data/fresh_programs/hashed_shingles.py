import numpy as np

rng = np.random.default_rng(8)
documents = rng.integers(32, 127, size=(40, 64), dtype=np.uint8)

digest = np.full(40, 2166136261, dtype=np.uint32)
for column in documents.T:
    digest ^= column
    digest *= np.uint32(16777619)
buckets = np.bincount(digest & 15, minlength=16)
print("bucket sizes", buckets)
