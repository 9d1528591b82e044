import numpy as np

move = np.array([[0.7, 0.3, 0.0], [0.0, 0.6, 0.4], [0.2, 0.0, 0.8]])
emit = np.array([[0.8, 0.2, 0.0], [0.1, 0.6, 0.3], [0.0, 0.3, 0.7]])
with np.errstate(divide="ignore"):
    model = {"start": np.log([1.0, 0.0, 0.0]), "move": np.log(move), "emit": np.log(emit)}
seen = [0, 0, 1, 1, 2, 2, 1, 0, 1, 2, 1, 1]

score, pointers = model["start"] + model["emit"][:, seen[0]], []
for symbol in seen[1:]:
    options = score[:, None] + model["move"]
    pointers.append(options.argmax(axis=0))
    score = options.max(axis=0) + model["emit"][:, symbol]
states = [int(score.argmax())]
while pointers:
    states.append(int(pointers.pop()[states[-1]]))
print("path", states[::-1], "log probability", score.max())
