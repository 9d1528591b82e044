import numpy as np

re, im = np.linspace(-2, 0.6, 60), np.linspace(-1.2, 1.2, 60)
c = re + 1j * im[:, None]
z = np.zeros_like(c)
counts = np.zeros(c.shape, dtype=np.uint8)
alive = np.ones(c.shape, dtype=bool)
n = 0
while alive.any() and n < 40:
    z[alive] = z[alive] ** 2 + c[alive]
    alive &= np.abs(z) < 2
    counts += alive
    n += 1
picture = np.empty(c.shape + (3,), dtype=np.uint8)
for channel, gain in enumerate((255, 180, 90)):
    picture[..., channel] = np.round(gain * np.sqrt(counts / n))
print("inside", alive.mean(), "brightness", picture.mean())
