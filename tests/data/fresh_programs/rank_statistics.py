import numpy as np

rng = np.random.default_rng(15)
groups = {name: rng.normal(shift, 1, 50) for name, shift in [("control", 0), ("treated", 0.5)]}


def superiority(a, b):
    column = a.reshape(-1, 1)
    return np.mean(column > b)


def gini(values):
    return np.abs(values[:, np.newaxis] - values).mean() / (2 * values.mean())


def information(a, b):
    joint = np.histogram2d(a, b, bins=6)[0] / len(a)
    apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
    with np.errstate(all="ignore"):
        terms = joint * np.log2(joint / apart)
    return np.nansum(terms)


a, b = groups["treated"], groups["control"]
print(superiority(a, b), gini(np.exp(a)), information(a, b))
