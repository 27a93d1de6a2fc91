"""Name the variables that store a bounded collection, and accept a list in their place.

The collection `q.items` has the variables `q.items.size`, `q.items.1`, `q.items.2` and so on.
"""

from collections.abc import Iterable, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from ..storage.errors import ModelError
from .metadata import MdpMetadata
from .variables import Domain, StateVariable, Value


def get_size_name(collection: str) -> str:
    """Return the name of the variable for the size of `collection`."""
    return f"{collection}.size"


def get_item_name(collection: str, position: int) -> str:
    """Return the name of the variable for the item of `collection` at `position`, from 1."""
    return f"{collection}.{position}"


def list_item_variables(collection: str, variables: Iterable[StateVariable]) -> list[StateVariable]:
    """List those of `variables` that store the items of `collection`, by position."""
    by_name = {variable.name: variable for variable in variables}
    names = (get_item_name(collection, position) for position in count(1))
    return [by_name[name] for name in takewhile(by_name.__contains__, names)]


def expand_collections(metadata: MdpMetadata, values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replace each whole collection in `values` by its variables, overriding any of those.

    Raises:
        ModelError: A collection is not a list, or its items do not fit its capacity or kind.
    """
    if not metadata.collections or not isinstance(values, Mapping):
        return values
    expanded = dict(values)
    for name in filter(metadata.collections.__contains__, values):
        variables = list_item_variables(name, metadata.variables)
        items = _normalize_items(name, metadata.collections[name], expanded.pop(name), variables)
        expanded[get_size_name(name)] = len(items)
        items += [_get_padding(variables[0].domain)] * (len(variables) - len(items))
        expanded |= zip((variable.name for variable in variables), items, strict=True)
    return expanded


def _normalize_items(
    name: str, kind: str, collection: object, variables: list[StateVariable]
) -> list[Value]:
    """Validate `collection`, and return its items in the order in which they are stored."""
    is_sorted = kind in ("Set", "Bag")
    if isinstance(collection, np.ndarray):
        collection = collection.tolist()
    is_python_set = isinstance(collection, set | frozenset)
    if not isinstance(collection, list | tuple | set | frozenset) or is_python_set > is_sorted:
        raise ModelError(f"{name} is a {kind}, so it takes a list, not {collection!r}")
    items = list(collection)
    if len(items) > len(variables):
        raise ModelError(f"{name} can't have {len(items)} items: its capacity is {len(variables)}")
    if any(item is None for item in items):
        raise ModelError(f"{name} can't have an undefined item")
    codes = [variable.encode(item)[0] for variable, item in zip(variables, items, strict=False)]
    if kind.endswith("Set") and len(set(codes)) < len(codes):
        raise ModelError(f"{name} can't have equal items, since its type is {kind}")
    order = sorted(range(len(items)), key=codes.__getitem__) if is_sorted else range(len(items))
    return [items[index] for index in order]


def _get_padding(domain: Domain) -> Value:
    """Return the value of an unused item."""
    if domain.kind in ("name", "boolean"):
        return None if domain.kind == "name" else False
    return domain.low if domain.low is not None else min(0, domain.bounds[1])
