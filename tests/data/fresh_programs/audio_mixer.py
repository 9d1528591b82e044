import numpy as np


class Mixer:
    def __init__(self, samples):
        self.bus = np.zeros(samples, dtype=np.int16)

    def add(self, voice):
        self.bus += voice


def note(frequency, samples=2000):
    wave = np.sin(2 * np.pi * frequency * np.arange(samples) / 8000)
    return np.round(9000 * wave).astype(np.int16)


mixer = Mixer(2000)
for frequency in (220, 277, 330, 440, 554):
    mixer.add(note(frequency))
print("rms", np.sqrt(np.mean(mixer.bus.astype(float) ** 2)))
