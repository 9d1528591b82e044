"""Cells for the profiler's benchmark. Each takes a few tenths of a second."""

SETUP = """\
import csv, io, json, math, os, pickle, re, tempfile, time, zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, torch
torch.set_num_threads(1)
rng = np.random.default_rng(0)
folder = tempfile.TemporaryDirectory()
n = 200_000
sales = pd.DataFrame(
    {"shop": rng.integers(0, 500, n), "units": rng.integers(1, 9, n), "price": rng.random(n)}
)
shops = pd.DataFrame({"shop": np.arange(500), "region": rng.choice(list("NESW"), 500)})
words = ["".join(rng.choice(list("abcdefgh"), 4)) for _ in range(2_000)] * 100
big, square = rng.random(4_000_000), rng.random((700, 700))
"""

# Those whose time goes on arrays of a real size.
REAL_ARRAYS = ("linear algebra", "mlp", "stencil", "kmeans", "groupby", "merge", "torch training")
WAITING = ("sleeping", "threads")

CELLS = {
    "linear algebra": """\
gram = square @ square.T
factor = np.linalg.cholesky(gram + np.eye(700))
u, s, v = np.linalg.svd(square)
spectrum = np.fft.rfft(big[:500_000])
""",
    "mlp": """\
x, y = rng.random((512, 256)), rng.random((512, 10))
w1, w2 = rng.random((256, 256)) / 99, rng.random((256, 10)) / 99
def layer(x, w):
    return np.tanh(x @ w) + np.sin(x)
for step in range(25):
    h = layer(x, w1)
    error = h @ w2 - y
    back = (error @ w2.T) * (1 - h * h)
    w2 -= 1e-5 * h.T @ error
    w1 -= 1e-5 * (x.T @ back)
""",
    "stencil": """\
grid = rng.random((500, 500))
for step in range(200):
    inner = (grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]) / 4
    grid[1:-1, 1:-1] = inner
    grid[0] = 1
""",
    "kmeans": """\
points = rng.random((10_000, 8))
centres = points[:16].copy()
for step in range(25):
    distance = ((points[:, None] - centres) ** 2).sum(axis=2)
    nearest = distance.argmin(axis=1)
    for k in range(16):
        centres[k] = points[nearest == k].mean(axis=0)
""",
    "element loop and sort": """\
values, total = big[:150_000], 0.0
for i in range(len(values)):
    total += values[i] * values[i]
ordered = np.sort(big[:2_000_000], kind="stable")
""",
    "dynamic programming": """\
def distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1))
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = a[i - 1] != b[j - 1]
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]
result = distance(rng.integers(0, 4, 500), rng.integers(0, 4, 500))
""",
    "small matrices": """\
state, move, spread = np.ones(4), np.eye(4) * 0.99, np.eye(4)
for step in range(20_000):
    state = move @ state
    spread = move @ spread @ move.T + 0.1
    gain = np.linalg.solve(spread + move, state)
""",
    "groupby": """\
table = pd.concat([sales] * 4, ignore_index=True)
table["value"] = table["units"] * table["price"]
totals = table.groupby("shop")["value"].agg(["sum", "mean", "std"])
ranked = table.sort_values(["shop", "value"])
""",
    "merge": """\
named = sales.merge(shops, on="shop")
pairs = sales.head(60_000).merge(sales.head(60_000), on="shop")
by_region = named.groupby("region")["units"].sum()
""",
    "row-wise apply": """\
def label(row):
    return "bulk" if row["units"] > 4 else "single"
part = sales.head(50_000).copy()
part["label"] = part.apply(label, axis=1)
counts = part["label"].value_counts()
ordered = sales.sort_values("price")
""",
    "iterrows": """\
total = 0.0
for _, row in sales.head(15_000).iterrows():
    total += row["price"]
means = sales.groupby("shop").mean()
""",
    "torch training": """\
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
x, y = torch.randn(256, 256), torch.randn(256, 512)
for step in range(40):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
""",
    "torch small tensors": """\
position, speed = torch.zeros(64), torch.ones(64)
for step in range(8_000):
    force = -torch.sin(position) - 0.1 * speed * speed.abs()
    speed = speed + 0.01 * force
    position = position + speed
""",
    "primes": """\
def is_prime(number):
    for divisor in range(2, math.isqrt(number) + 1):
        if number % divisor == 0:
            return False
    return True
primes = [number for number in range(2, 120_000) if is_prime(number)]
text = sorted(str(number) for number in range(300_000))
""",
    "word count": """\
counts = {}
for word in words * 3:
    key = word.upper().strip()[::-1].replace("A", "B") + word.title()
    counts[key] = counts.get(key, 0) + 1
common = Counter(counts).most_common(10)
""",
    "recursion": """\
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
result = fibonacci(30)
found = re.findall("a+b", " ".join(words))
""",
    "sleeping": """\
for attempt in range(5):
    time.sleep(0.01)
time.sleep(0.2)
ordered = np.sort(big)
""",
    "csv file": """\
path = os.path.join(folder.name, "sales.csv")
sales.to_csv(path)
again = pd.read_csv(path)
""",
    "json file": """\
records = [{"word": word, "at": at} for at, word in enumerate(words[:100_000])]
path = os.path.join(folder.name, "records.json")
with open(path, "w") as file:
    json.dump(records, file)
with open(path) as file:
    again = json.load(file)
""",
    "threads": """\
def fetch(number):
    time.sleep(0.03)
    return len(zlib.compress(big[:20_000].tobytes()))
with ThreadPoolExecutor(2) as pool:
    sizes = list(pool.map(fetch, range(16)))
ordered = np.sort(big)
""",
}

# For memory. Each runs in a new process, after its first line.
LARGE = {
    "merge": """\
left = pd.DataFrame({"key": rng.integers(0, 4, 8_000), "value": rng.random(8_000)})
pairs = left.merge(left, on="key")
""",
    "svd": """\
matrix = rng.random((1_500, 1_500))
rank = np.linalg.svd(matrix)[1].size
""",
    "broadcast": """\
points = rng.random((2_500, 8))
distance = np.abs(points[:, None] - points).sum(axis=2)
""",
}
