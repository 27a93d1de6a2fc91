"""Import the libraries of optional extras."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .errors import ModelError


def require_extra(extra: str, purpose: str, *libraries: str) -> None:
    """Raise ModelError, saying that `purpose` needs `extra`, unless `libraries` are installed."""
    if not all(map(find_spec, libraries)):
        raise ModelError(f'{purpose} needs the `{extra}` extra: run pip install "umlrl[{extra}]".')


def import_ensembles_module(module: str) -> Any:
    """Import `module` from scikit-learn or one of its dependencies."""
    require_extra("ensembles", "A heuristic, or training an estimate,", "sklearn")
    return import_module(module)


def limit_to_one_thread(library: str = "sklearn") -> Any:
    """Return a context that limits `library` to one thread, since more slow down small problems."""
    return _get_thread_controller(library).limit(limits=1)


@cache
def _get_thread_controller(library: str) -> Any:
    if library == "sklearn":
        import_ensembles_module(library)  # The controller finds only loaded libraries.
    return import_module("threadpoolctl").ThreadpoolController()
