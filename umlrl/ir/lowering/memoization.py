"""Cache values that are derived from a model element on that element."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from umlrl.ir.model.elements import Element


def memoize_on_element[E: Element, **P, R](
    function: Callable[Concatenate[E, P], R],
) -> Callable[Concatenate[E, P], R]:
    """Memoize `function` in the instance dictionary of its first argument.

    `functools.cache` would keep every model alive, and cannot invalidate one element's entries.
    A weak-key cache would not release them either, because the results refer to their keys.
    """

    @wraps(function)
    def get_cached(element: E, /, *args: P.args, **kwargs: P.kwargs) -> R:
        results: dict[object, R] = vars(element).setdefault("_memoized", {})
        key = (function, args, *kwargs.items())
        if key not in results:
            results[key] = function(element, *args, **kwargs)
        return results[key]

    return get_cached


def clear_memoized(element: Element) -> None:
    """Discard the results that are cached on `element`, after an edit of its model."""
    vars(element).pop("_memoized", None)
