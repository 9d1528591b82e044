"""An extended Kalman filter that tracks a vehicle: 4x4 matrices, some built from lists."""
import math

import numpy as np

rng = np.random.default_rng(0)
DT = 0.1
Q = np.diag([0.1, 0.1, 0.02, 0.5]) ** 2
R = np.eye(2) * 0.25
H = np.array([[1.0, 0, 0, 0], [0, 1.0, 0, 0]])


def move(state, turn_rate):
    x, y, heading, speed = state
    return np.array([
        x + DT * speed * math.cos(heading),
        y + DT * speed * math.sin(heading),
        heading + DT * turn_rate,
        speed,
    ])


def jacobian(state):
    heading, speed = state[2], state[3]
    return np.array([
        [1, 0, -DT * speed * math.sin(heading), DT * math.cos(heading)],
        [0, 1, DT * speed * math.cos(heading), DT * math.sin(heading)],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ])


truth = np.array([0.0, 0.0, 0.0, 2.0])
estimate, P = np.array([0.5, -0.5, 0.1, 1.0]), np.eye(4)
track = []
for step in range(50):
    truth = move(truth, 0.2)
    z = H @ truth + rng.normal(0, 0.5, 2)
    F = jacobian(estimate)
    estimate = move(estimate, 0.2)
    P = F @ P @ F.T + Q
    S = H @ P @ H.T + R
    K = P @ H.T @ np.linalg.inv(S)
    estimate = estimate + K @ (z - H @ estimate)
    P = (np.eye(4) - K @ H) @ P
    track.append(estimate)
result = [np.array(track), P]

if __name__ == "__main__":
    print("position error", np.linalg.norm(estimate[:2] - truth[:2]))
