"""Fixed points of non-expansive maps from one Markov trajectory."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that importing halpnorm imports neither Numba nor SciPy.
_EXPORTS = {
    "Certificate": "inference.certificate",
    "Feed": "sources.feed",
    "HalpnormWarning": "errors",
    "InputError": "errors",
    "Log": "sources.log",
    "MDP": "models.mdp",
    "Norm": "geometry.contract",
    "Operator": "models.operator",
    "Result": "solving.result",
    "Stream": "solving.stream",
    "analyze_chain": "analysis.chain",
    "certify": "solving.certify",
    "check": "analysis.check",
    "check_norm": "geometry.audit",
    "compare": "studies.compare",
    "compare_norms": "geometry.comparison",
    "get_norm": "geometry.registry",
    "kernel": "jit",
    "list_norms": "geometry.registry",
    "problem": "models.builtin",
    "read_log": "sources.reading",
    "register_norm": "geometry.registry",
    "simulate": "sources.simulate",
    "solve": "solving.solve",
    "tails": "studies.tails",
}
__all__ = list(_EXPORTS)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _EXPORTS:
            raise AttributeError(f"module 'halpnorm' has no attribute {name!r}")
        return getattr(import_module(f"halpnorm.{_EXPORTS[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
