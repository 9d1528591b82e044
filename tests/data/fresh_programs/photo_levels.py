import numpy as np

rng = np.random.default_rng(30)
photo = rng.integers(0, 200, size=(48, 48, 3), dtype=np.uint8)
photo[:6] = 0


def saturation(rgb):
    top, bottom = rgb.max(axis=-1), rgb.min(axis=-1)
    return np.divide(top - bottom, top, out=np.zeros(top.shape), where=top > 0)


def equalise(channel):
    share = np.bincount(channel.ravel(), minlength=256).cumsum() / channel.size
    return (255 * share).astype(np.uint8)[channel]


scaled = photo.astype(np.float32) / 255
glow = np.maximum(scaled - 0.7, 0)
result = np.stack([equalise(photo[..., k]) for k in range(3)], axis=-1)
total = scaled.sum(dtype=np.float64)
print(saturation(photo).mean(), result.mean(), glow.mean(), total)
