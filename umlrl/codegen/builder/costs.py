"""Classify the run-time cost of OCL nodes, from which `folding` decides whether to tabulate."""

from collections.abc import Iterator
from typing import Literal

from umlrl.analysis.encodings import DECODE_OPERATION
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import ANY, STRING, CollectionType

type CostKind = Literal["loop", "query", "collection", "interpreter"]
"""Only the interpreter can work on the characters of a string, or on values of mixed types."""

_OPAQUE_STRING_OPERATIONS = (
    *("=", "<>", "<", "<=", ">", ">="),
    *("oclIsUndefined", "isDefined", "oclAsSet", DECODE_OPERATION),
)


def find_own_costs(node: Node) -> Iterator[CostKind]:
    """Yield the kinds of cost of `node` itself, without its children."""
    type_ = getattr(node, "type", None)
    if isinstance(type_, CollectionType):
        yield "collection"
    if type_ is ANY:
        yield "interpreter"
    match node:
        case ocl.Loop() | ocl.Iterate():
            yield "loop"
        case ocl.QueryCall():
            yield "query"
        case ocl.NamedObject():
            yield "interpreter"
        case ocl.StandardCall(name, (source, *_)) if STRING in (source.type, type_):
            if name not in _OPAQUE_STRING_OPERATIONS and not name.startswith("->"):
                yield "interpreter"
