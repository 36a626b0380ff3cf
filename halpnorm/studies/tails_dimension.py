"""How a block's error grows with the dimension, in the sup norm, on the source's own chain.

Each coordinate of the error is a random sign for each state, less its stationary mean.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from halpnorm.analysis.chain import Chain
from halpnorm.analysis.radii import BlockRadii
from halpnorm.arrays import Floats
from halpnorm.geometry.constants import surrogates
from halpnorm.geometry.registry import get_norm
from halpnorm.sources.sampler import Sampler
from halpnorm.studies.tails_block import count_visits
from halpnorm.studies.tails_plan import Plan
from halpnorm.studies.tails_verdicts import PROVEN, Tail, judge

DIMENSIONS = (4, 16, 64, 256, 1024, 4096)
MAX_SIGNS = 2_000_000  # dimension × the entries of the distinct rows


@dataclass(frozen=True)
class DimensionStudy:
    dim: int
    tails: list[Tail]


def study_dimensions(chain: Chain, length: int, plan: Plan) -> list[DimensionStudy]:
    dims = [d for d in DIMENSIONS if d * chain.split.rows.nnz <= MAX_SIGNS or d <= DIMENSIONS[1]]
    signs = np.random.default_rng(plan.seed).choice([-1.0, 1.0], (chain.states, dims[-1]))
    g = signs - chain.stationary_law @ signs
    measure = partial(_sizes, Sampler.of_chain(chain.kernel), g, length, dims)
    (sizes,) = plan.gather(measure, length)
    studies = []
    for dim, values in zip(dims, sizes.T, strict=True):
        sup = get_norm("sup", dim)
        radii = BlockRadii(chain.split, g[:, :dim], length, sup)
        tails = [
            judge(f"via {smooth.norm.name}", PROVEN, values, radii.through(smooth, delta), delta)
            for smooth in surrogates(sup)
            for delta in plan.deltas
        ]
        studies.append(DimensionStudy(dim, tails))
    return studies


def _sizes(
    sampler: Sampler, g: Floats, length: int, dims: list[int], seeds: list[SeedSequence]
) -> tuple[Floats]:
    visits = np.array([count_visits(sampler.walk(seed), length, len(g)) for seed in seeds])
    errors = np.abs(np.einsum("ry,yd->rd", visits, g)) / length  # BLAS would start its own threads
    return (np.column_stack([errors[:, :dim].max(axis=1) for dim in dims]),)
