import numpy as np

rng = np.random.default_rng(2)
rate = 4000
tone = np.sin(2 * np.pi * 220 * np.arange(rate) / rate)
tracks = [tone * 0.5, tone * rng.random(rate), np.concatenate([tone[:2600], np.zeros(1400)])]


def frames(signal, size=200):
    yield from signal.reshape(-1, 10, size)


def decibels(block):
    power = np.mean(np.square(block), axis=-1)
    return 10 * np.log10(power)


loudness = []
for track in tracks:
    levels = np.hstack([decibels(block) for block in frames(track)])
    loudness.append(levels.mean())
print("loudness", np.round(loudness, 1))
