"""The one loop. It sees transitions, and never a model or the name of a norm.

    x_{k+1} = x_0/(k+2) + (k+1)/(k+2) · (x_k + η (v_k − x_k))

where v_k estimates T x_k from one block of the trajectory.
"""

from typing import Any, NamedTuple

from numba import types
from numba.experimental import structref

from halpnorm.arrays import Floats, Indices
from halpnorm.engine.contract import (
    BEGIN,
    CHANGE,
    DIVERGED,
    FINISH,
    FINISHED,
    FRESH,
    PLAN,
    POOLED,
    READ,
    REFRESH,
    RUNNING,
    VISITS,
    Clock,
    Workspace,
)
from halpnorm.geometry.contract import VALUE
from halpnorm.jit import helper, kernel, pinned

_TOO_LARGE = 1e150  # squares still fit in a float


class Run(NamedTuple):
    """Everything that one run owns, in O(dim) memory."""

    clock: Clock
    anchor: Floats
    x: Floats
    previous: Floats
    v: Floats
    gap: Floats
    weight: Floats
    report: Floats
    drift: Floats  # the constant part of v − x, for each objective
    constants: Floats
    norm_parameters: Floats
    centred: bool
    eta: float
    pull: float  # 1 for Halpern's anchor, 0 for Krasnoselskii-Mann
    max_steps: int
    past_clocks: Clock  # the history, empty if nobody watches
    past_x: Floats
    past_v: Floats


@structref.register
class _PluginsType(types.StructRef):  # type: ignore[misc]
    """Functions cost 200 µs to hand over from Python, so they are handed over once, in this."""


class Plugins(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_boxing(_PluginsType, Plugins)
_FUNCTIONS = {"norm": VALUE, "plan": PLAN, "begin": BEGIN, "read": READ, "finish": FINISH}
_PLUGINS = _PluginsType([(name, types.FunctionType(s)) for name, s in _FUNCTIONS.items()])


@kernel
def _bundle(norm: Any, plan: Any, begin: Any, read: Any, finish: Any) -> Any:
    plugins = structref.new(_PLUGINS)
    plugins.norm, plugins.plan = norm, plan
    plugins.begin, plugins.read, plugins.finish = begin, read, finish
    return plugins


def bundle(*functions: Any) -> Plugins:
    return pinned(_bundle, tuple(map(types.FunctionType, _FUNCTIONS.values())))(*functions)


@kernel
def advance(
    plugins: Any, run: Run, work: Workspace, pairs: Indices, successors: Indices, rewards: Floats
) -> int:
    """Read until the chunk ends, the run ends or the history is full. Returns the count read."""
    clock, done = run.clock[0], 0
    while done < len(pairs) and clock.status == RUNNING:
        if clock.unread == 0:
            plugins.plan(run.clock, run.constants, run.weight)
            plugins.begin(work, run.x, run.weight)
            clock.unread = clock.length
        end = min(done + clock.unread, len(pairs))
        stretch = pairs[done:end], successors[done:end], rewards[done:end]
        plugins.read(work, clock.mode, clock.transitions, *stretch)
        clock.unread -= end - done
        clock.transitions += end - done
        clock.evaluations += (end - done) * (1 if clock.mode == REFRESH else 2)
        done = end
        if clock.unread == 0:
            plugins.finish(work, clock.mode, clock.length, run.x, run.previous, run.report)
            _estimate(run)
            if clock.mode == POOLED:
                clock.noise = plugins.norm(run.gap, run.norm_parameters)
            _measure_gap(run)
            clock.residual = plugins.norm(run.gap, run.norm_parameters)
            _record(run)
            _step(run)
            clock.displacement = plugins.norm(run.gap, run.norm_parameters)
            clock.size = plugins.norm(run.x, run.norm_parameters)
            if 0 < clock.recorded == len(run.past_clocks):
                break
    return done


@helper
def _estimate(run: Run) -> None:
    """v_k: the block's mean, or v_{k−1} moved by the block's difference, or the two pooled.

    Pooling leaves in `gap` how far the two disagreed, scaled to the standard error of the result.
    """
    clock, v, weight = run.clock[0], run.v, run.weight
    for i in range(len(v)):
        fresh, visits = run.report[FRESH, i], run.report[VISITS, i]
        run.gap[i] = 0.0
        if clock.mode == REFRESH or weight[i] == 0:
            v[i] = fresh
        else:
            v[i] += run.report[CHANGE, i]
            if clock.mode == POOLED and visits > 0:
                # Moving the old estimate added noise to it, so it counts for fewer samples.
                weight[i] /= 1 + clock.jitter * weight[i] / visits
                share, surprise = visits / (weight[i] + visits), fresh - v[i]
                v[i] += share * surprise
                run.gap[i] = share**0.5 * surprise
        weight[i] += visits


@helper
def _measure_gap(run: Run) -> None:
    """v − x, less its constant part where T commutes with constants. Unseen pairs stay put."""
    gap, weight, objectives = run.gap, run.weight, len(run.drift)
    for i in range(len(gap)):
        gap[i] = run.v[i] - run.x[i]
    for objective in range(objectives):
        total, mass = 0.0, 0.0
        for i in range(objective, len(gap), objectives):
            total += weight[i] * gap[i]
            mass += weight[i]
        run.drift[objective] = total / mass
        if run.centred:
            for i in range(objective, len(gap), objectives):
                gap[i] = gap[i] - total / mass if weight[i] > 0 else 0.0


@helper
def _record(run: Run) -> None:
    clock = run.clock[0]
    if len(run.past_clocks):
        row = clock.recorded
        run.past_clocks[row] = clock
        for i in range(len(run.x)):
            run.past_x[row, i], run.past_v[row, i] = run.x[i], run.v[i]
        clock.recorded += 1


@helper
def _step(run: Run) -> None:
    """Halpern's step. It leaves the displacement in `gap`."""
    clock, x, gap = run.clock[0], run.x, run.gap
    for i in range(len(x)):
        if not abs(x[i] + gap[i]) < _TOO_LARGE:
            clock.status = DIVERGED
            return
    pull = run.pull / (clock.k + 2)
    for i in range(len(x)):
        if clock.k == 0:
            run.anchor[i] = x[i]
        run.previous[i] = x[i]
        x[i] = pull * run.anchor[i] + (1 - pull) * (x[i] + run.eta * gap[i])
        gap[i] = x[i] - run.previous[i]
    clock.k += 1
    clock.steps += 1
    if clock.steps == run.max_steps:
        clock.status = FINISHED
