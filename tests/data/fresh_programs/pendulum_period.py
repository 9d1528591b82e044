import numpy as np


class Pendulum:
    def __init__(self, lengths, angle):
        self.lengths = lengths
        self.angle = np.full_like(lengths, angle)
        self.speed = np.zeros_like(lengths)
        self.start_height = self.height()

    def height(self):
        return self.lengths * (1 - np.cos(self.angle))

    def advance(self, dt):
        self.speed += -9.81 / self.lengths * np.sin(self.angle) * dt
        self.angle += self.speed * dt

    @property
    def speed_from_energy(self):
        drop = self.start_height - self.height()
        return np.sqrt(2 * 9.81 * drop)


rig = Pendulum(np.linspace(2.0, 0.5, 7), 0.6)
t, trace = 0.0, []
while t < 2.0:
    rig.advance(0.02)
    trace.append(rig.speed_from_energy)
    t += 0.02
print("peak speeds", np.max(trace, axis=0))
