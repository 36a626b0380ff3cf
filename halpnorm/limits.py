"""Sizes past which input is refused at once. Kernels index with 32 bits."""

MAX_STATES = 50_000_000
MAX_ACTIONS = 100_000
MAX_PAIRS = 200_000_000
MAX_EDGES = 2_000_000_000
MAX_BUDGET = 10**12
MAX_RUNS = 10_000_000
