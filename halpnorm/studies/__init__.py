"""Experiments on known problems: assumptions, tails and comparisons."""
