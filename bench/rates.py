"""How transitions grow with 1/ε: `python -m bench.rates [BUDGET]`, by default up to 10^9.

The exponent is the slope of log transitions against log 1/ε, for the median residual ε over the
last four decades. Its 95% interval comes from resampling the runs.
"""

import sys

import numpy as np

import halpnorm as hn
from halpnorm.cli.output import print_table

RUNS = 8
ANYTIME = {"block": 5, "page": 3, "page:refresh=coin": 3, "page-restart": 2}
PROBLEMS = {
    "cycle-eval-fast": "Hilbert",
    "cycle-control-fast": "Banach",
    "noisy-rotation": "Hilbert",
}


def exponent(transitions, residuals):
    """Both are (runs, points). The residual is the noisy one, so it is the one regressed."""

    def fit(runs):
        x, y = (np.log(np.median(array[runs], axis=0)) for array in (transitions, residuals))
        return -1 / np.polyfit(x, y, 1)[0]

    resampled = np.random.default_rng(0).integers(RUNS, size=(1000, RUNS))
    low, high = np.quantile([fit(runs) for runs in resampled], [0.025, 0.975])
    return f"{fit(np.arange(RUNS)):.2f} [{low:.2f}, {high:.2f}]"


def anytime(name, budget):
    study = hn.compare(name, list(ANYTIME), budget=budget, runs=RUNS, resolution=2)
    late = study.budgets >= budget / 1e4
    for curve in study.curves:
        budgets = np.tile(study.budgets[late], (RUNS, 1))
        yield curve.method, ANYTIME[curve.method], exponent(budgets, curve.residuals[:, late])


def fixed_target(name, budget):
    """A run for each target, until one no longer fits in the budget."""
    model, points, accuracy = hn.problem(name), [], 0.5

    def run(seed):
        options = {"schedule": "fixed-target", "accuracy": accuracy, "budget": budget}
        result = hn.solve(model, method="page", seed=seed, **options)
        return result.transitions, result.residual

    while not points or 3 * np.median(points[-1], axis=0)[0] < budget:
        points.append([run(seed) for seed in range(RUNS)])
        accuracy /= 2**0.5
    transitions, residuals = np.transpose(points)
    late = np.median(transitions, axis=0) >= budget / 1e4
    return "page, fixed target", 3, exponent(transitions[:, late], residuals[:, late])


def main(budget=10**9):
    rows = []
    for name, variant in PROBLEMS.items():
        found = list(anytime(name, budget))
        if variant == "Hilbert":
            found.append(fixed_target(name, budget))
        rows += [[name, variant, *row] for row in found]
    header = ["problem", "variant", "method", "theory", "measured"]
    print_table(f"Exponents, from {RUNS} runs of up to {budget:,} transitions", header, rows)


if __name__ == "__main__":
    main(*(int(float(text)) for text in sys.argv[1:]))
