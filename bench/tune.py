"""Give every method the same search around its defaults: `python -m bench.tune`.

Two constants each, five factors for each constant, on seeds and Garnets that no report uses. The
score is the geometric mean of the median residuals at 128,000 and 2,048,000 transitions.
"""

from itertools import product

import numpy as np

import halpnorm as hn
from halpnorm.cli.output import print_table
from halpnorm.studies.compare import ARTICLE_PROBLEMS

SEED = 1000
WIDE, NARROW = (1 / 9, 1 / 3, 1, 3, 9), (1 / 4, 1 / 2, 1, 2, 4)
KNOBS = {
    "block": {("shortest",): NARROW, ("c1",): WIDE},
    "page": {("shortest",): NARROW, ("c1", "c2", "c3"): WIDE},
    "page-restart": {("pace",): NARROW, ("caution",): WIDE},
    "km": {("shortest",): NARROW, ("c1",): WIDE},
    "q-learning": {("horizon",): NARROW, ("gain_rate",): WIDE},
}


def problems():
    yield from ((name, hn.problem(name)) for name in (*ARTICLE_PROBLEMS, "riverswim"))
    yield "garnet", hn.problem("garnet", seed=SEED)
    yield "garnet γ=.99", hn.problem("garnet", seed=SEED + 1, discount=0.99)


def search(method, model, geometry=None, runs=10):
    """Each setting of the grid, as `compare` names it, and its median residual at two budgets."""
    knobs = KNOBS[method]
    defaults = hn.compare(model, method, geometry=geometry, budget=1, runs=1).curves[0].constants
    settings = [
        method + "".join(f":{n}={defaults[n] * f:.3g}" for names, f in factors for n in names)
        for factors in (zip(knobs, point, strict=True) for point in product(*knobs.values()))
    ]
    found = hn.compare(model, settings, geometry=geometry, runs=runs, resolution=1, seed=SEED)
    return settings, np.array([curve.median[[-5, -1]] for curve in found.curves])


def main():
    rows = []
    for method, knobs in KNOBS.items():
        points = list(product(*knobs.values()))
        scores = np.array([np.log(search(method, m)[1]).mean(axis=1) for _, m in problems()])
        scores -= scores[:, [points.index((1, 1))]]
        best = scores.mean(axis=0).argmin()
        factors = ", ".join(f"{n[0]} ×{f:.2g}" for n, f in zip(knobs, points[best], strict=True))
        gains = np.exp([scores[:, best].mean(), scores.min(axis=1).mean()]).tolist()
        rows.append([method, factors, *gains])
    header = ["method", "best for all problems", "its score", "best for each problem"]
    print_table("Scores, over the defaults' (lower is better)", header, rows, digits=2)


if __name__ == "__main__":
    main()
