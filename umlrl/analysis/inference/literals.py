"""Format values as OCL text, for the tables of a marks file and for messages."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from umlrl.interpreter.values import Collection, Object, Record, Value
from umlrl.runtime.storage.errors import format_names
lazy from umlrl.writers.objects import format_value_expression

_MAX_LINE_LENGTH = 60


def contains_object(value: Value) -> bool:
    """Return whether `value` is or contains an object, which no constant OCL text denotes."""
    match value:
        case Collection(items=inner) | Record(parts=inner):
            return any(map(contains_object, inner))
    return isinstance(value, Object)


def format_sequence(values: Iterable[Value]) -> str:
    """Return the OCL literal of the sequence of `values`."""
    return format_value_expression(Collection("Sequence", tuple(values)))


def describe_values(values: Sequence[Value]) -> str:
    """List as many of `values` as fit on a line, and count the others."""
    texts = [format_value_expression(value) for value in values]
    lengths = accumulate(len(text) + 2 for text in texts)
    return format_names(texts, max(1, sum(length <= _MAX_LINE_LENGTH for length in lengths)))
