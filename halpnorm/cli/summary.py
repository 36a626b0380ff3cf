"""A result and a certificate, for reading."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from halpnorm.cli.output import print_table, say
from halpnorm.inference.certificate import Certificate
from halpnorm.inference.evidence import Evidence
from halpnorm.solving.result import Result

_ROWS, _NAMES = 20, 6

Row = tuple[str, str]


def print_result(source: str, result: Result) -> None:
    criterion = "average cost" if result.cost else "average reward"
    if result.discount == 1 and result.value_intervals:
        criterion = "total cost" if result.cost else "total reward"
    if result.discount != 1:
        criterion = "fixed point" if result.discount is None else f"discount {result.discount:g}"
    print_table(f"{source}: {result.method}, {criterion}", ["", ""], _headline(result))
    if result.certificate:
        print_certificate(result.certificate)
    if result.evidence:
        print_table("Evidence", ["", ""], _evidence(result.evidence, result.actions))
    if len(result.values):
        _print_answer(result)
    for note in result.notes:
        say(note)
    say(result.message)


def print_certificate(certificate: Certificate) -> None:
    scopes = [scope for scope in (certificate, certificate.observed_only) if scope]
    kind = "cost" if certificate.cost else "gain"
    rows = {
        f"{kind} lies in": [_interval(scope.gain_bounds) for scope in scopes],
        "values lie in": [_interval(scope.value_bounds) for scope in scopes],
        "policy loses at most": [_figure(scope.policy_loss) for scope in scopes],
        f"{certificate.geometry} residual at most": [_figure(scope.residual) for scope in scopes],
        "pairs with no data": [f"{scope.unvisited_pairs:,}" for scope in scopes],
    }
    print_table(
        f"Certificate: proven with probability {certificate.confidence:.4g}, on "
        f"{certificate.transitions:,} held-out transitions",
        ["", *(scope.scope for scope in scopes)],
        ([name, *cells] for name, cells in rows.items() if cells[0]),
    )


def _figure(value: Any, digits: int = 6) -> str:
    if value is None:
        return ""
    numbers = np.ravel(value)
    if len(numbers) > _NAMES:
        return f"{np.nanmin(numbers):.{digits}g} … {np.nanmax(numbers):.{digits}g}, by state"
    return ", ".join(
        "unknown" if np.isnan(number) else f"{number:.{digits}g}" for number in numbers
    )


def _interval(ends: tuple[Any, Any] | None) -> str:
    if ends is None or not np.size(ends[0]):
        return ""
    if not np.isfinite(ends[0]).any():
        return "unbounded"
    if np.ndim(ends[0]) == 0:
        return f"[{ends[0]:.6g}, {ends[1]:.6g}]"
    return f"intervals up to {np.nanmax(ends[1] - ends[0]):.3g} wide"


def _headline(result: Result) -> Iterator[Row]:
    totals = result.discount == 1 and result.value_intervals is not None
    level = f"{100 * (result.confidence or 0):g}% interval, asymptotic"
    kind = "on the data" if result.residual_is_estimate else "true"
    residual = f"{result.residual:.3g} ({result.normalized_residual:.3g} of the first)"
    work = [(result.iterations, "steps"), (result.transitions, "transitions")]
    work += [(result.evaluations, "operator evaluations")]
    rows = {
        "cost per step" if result.cost else "gain": _figure(None if totals else result.gain),
        level: _interval(result.value_intervals or result.gain_interval),
        "standard error (sampling)": _figure(result.standard_error, 3),
        "solver error": _figure(result.solver_error, 2),
        "proven from the model": _interval(result.gain_bounds or result.value_bounds),
        f"{result.geometry} residual, {kind}": "" if np.isnan(result.residual) else residual,
        "work": ", ".join(f"{count:,} {unit}" for count, unit in work if count),
    }
    return ((name, text) for name, text in rows.items() if text)


def _some(names: Sequence[object], total: int | None = None) -> str:
    total = len(names) if total is None else total
    listed = ", ".join(map(str, names[:_NAMES])) + (", …" if total > _NAMES else "")
    return f"{total:,}: {listed}" if total else ""


def _members(states: Sequence[str]) -> str:
    if len(states) <= 3:
        return "{" + ", ".join(states) + "}"
    return f"{{{states[0]}, …, {states[-1]}}} with {len(states):,} states"


def _evidence(evidence: Evidence, actions: Sequence[object]) -> Iterator[Row]:
    def pairs(listed: Sequence[tuple[str, str]], total: int) -> str:
        return _some([f"{state}/{action}" for state, action in listed[:_NAMES]], total)

    figure, logged = ("cost" if evidence.cost else "gain"), evidence.logged_gain
    own = evidence.gain
    if evidence.value is not None:
        figure, own, logged = f"value of {evidence.start}", evidence.value, evidence.logged_value
    classes = [_members(found.states) for found in evidence.recurrent_classes]
    rows = {
        "used": f"{evidence.transitions:,} transitions, {evidence.states:,} states, "
        f"{evidence.pairs:,} pairs ({evidence.pairs_seen_once:,} seen once)",
        "unseen pairs": pairs(evidence.unseen_pairs, evidence.unseen_count),
        "masked pairs": pairs(evidence.masked_pairs, evidence.masked_count),
        "pruned states": _some(evidence.pruned_states),
        "recurrent classes": _some(classes),
        f"{figure}, this policy": _figure(own) if len(actions) > 1 else "",
        f"{figure}, logged policy": _figure(logged) if len(actions) > 1 else "",
    }
    return ((name, text) for name, text in rows.items() if text)


def _print_answer(result: Result) -> None:
    """A long answer keeps its ends, and the states at which the action changes."""
    columns, total = dict(result.columns()), len(result.values)
    shown = np.arange(total)
    if total > _ROWS:
        changes = np.flatnonzero(np.diff([] if result.policy is None else result.policy))[:6]
        shown = np.unique(np.r_[0:4, changes, np.add(changes, 1), total - 2 : total]).astype(int)
    rows: list[list[object]] = []
    for before, index in zip([-1, *shown], shown, strict=False):
        if index > before + 1:
            rows.append(["…", *[""] * (len(columns) - 1)])
        rows.append([column[index] for column in columns.values()])
    title = (
        "Answer" if total <= _ROWS else f"Answer ({len(shown)} of {total:,} rows; --out saves all)"
    )
    print_table(title, list(columns), rows, digits=6)
