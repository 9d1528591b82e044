import numpy as np

rng = np.random.default_rng(12)
clip = rng.random((6, 96, 96), dtype=np.float32)
taper = np.outer(np.hanning(96), np.hanning(96))


def smooth(frame):
    return sum(np.roll(frame, shift, axis) for shift in (-1, 1) for axis in (0, 1)) / 4


background = np.zeros((96, 96), dtype=np.float32)
for frame in clip:
    cleaned = smooth(frame) * taper
    background = 0.9 * background + 0.1 * cleaned
print(background.dtype, background.nbytes, background.mean())
