"""Infer the type and the values of undeclared names from how texts use them."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from umlrl.frontend.readers.marks.marks_file import TomlTable
from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Enumeration
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, STRING, Type

DEFAULT_COUNTER_LIMIT = 10
"""The upper bound of a counter that is compared with no constant."""
DEFAULT_BIN_COUNT = 10

_EQUALITY_OPERATORS = ("==", "=", "!=", "<>")
_SYMBOL = re.compile(r"(?:\w+(?:::|\.))*(?:[A-Z][A-Z0-9_]+|[ek][A-Z]\w+)|(?:\w+::)+\w+")


@dataclass(eq=False)
class TypeEvidence:
    """What is known about a group of names between which values flow."""

    usages: list[NameUsage] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    comparisons: list[tuple[str, float]] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    """The numbers that are assigned."""


@dataclass(eq=False)
class NameUsage:
    """How the texts of a class use one name."""

    name: str
    location: SourceLocation
    is_declared: bool
    evidence: TypeEvidence = field(default_factory=TypeEvidence)
    is_assigned: bool = False
    is_read: bool = False
    is_computed: bool = False
    """It is assigned the result of arithmetic, so nothing but a range bounds it."""
    is_copied: bool = False
    """Its value goes into an assignment or a call."""
    is_tested: bool = False
    """It is a condition, or is compared with a constant."""

    def __post_init__(self) -> None:
        self.evidence.usages.append(self)

    @property
    def is_symbol(self) -> bool:
        """Whether it is a symbolic constant, such as `PWR_LOW`, `eOn` or `Mode::Idle`."""
        is_variable = self.is_declared or self.is_assigned or self.is_tested
        return not is_variable and _SYMBOL.fullmatch(self.name) is not None

    def merge_evidence(self, other: NameUsage) -> None:
        """Record that values flow between this name and `other`."""
        merged, absorbed = self.evidence, other.evidence
        if merged is not absorbed:
            merged.usages += absorbed.usages
            merged.types += absorbed.types
            merged.comparisons += absorbed.comparisons
            merged.constants += absorbed.constants
            for usage in absorbed.usages:
                usage.evidence = merged


def get_literal_name(symbol: str) -> str:
    """Return `symbol` without its qualifier: `Idle` for `Mode::Idle`."""
    return re.split(r"::|\.", symbol)[-1]


def infer_table(usage: NameUsage) -> TomlTable | None:
    """Return the marks-file table that declares an undeclared name, or None if nothing fits."""
    evidence = usage.evidence
    if usage.is_symbol:
        return None
    type_ = _infer_type(evidence)
    symbols = (member.name for member in evidence.usages if member.is_symbol)
    literals = list(dict.fromkeys(map(get_literal_name, symbols)))
    input_mark = {} if usage.is_assigned else {"Input": True}
    if type_ is None and literals:
        literals += ["other"] * (len(literals) == 1)
        initial_value = quote_name(literals[-1 if input_mark else 0])
        return {"literals": literals, "init": initial_value, **input_mark}
    if not (usage.is_assigned or usage.is_copied or usage.is_tested or evidence.comparisons):
        return None
    if type_ is BOOLEAN:
        return {"type": "Boolean", "init": False, **input_mark}
    if isinstance(type_, Enumeration) and type_.literals:
        name = quote_name(type_.name)
        return {"type": name, "init": f"{name}::{quote_name(type_.literals[0].name)}", **input_mark}
    if type_ is STRING and usage.is_assigned:
        return {"type": "String", "init": "''"}
    if type_ in (INTEGER, REAL) or (type_ is None and usage.is_read):
        return _infer_numeric_table(usage, is_real=type_ is REAL)
    return None


def get_boundary_values(comparisons: list[tuple[str, float]], is_real: bool) -> list[float]:
    """Return values on each side of every constant in `comparisons`, as `(operator, constant)`."""
    if is_real and comparisons:
        constants = sorted({float(constant) for _, constant in comparisons})
        tested = {float(value) for test, value in comparisons if test in _EQUALITY_OPERATORS}
        midpoints = [round((low + high) / 2, 12) for low, high in pairwise(constants)]
        margin = min((high - low for low, high in pairwise(constants)), default=1.0) / 2
        extremes = [round(constants[0] - margin, 12), round(constants[-1] + margin, 12)]
        return sorted({*tested, *midpoints, *extremes})
    values = set()
    for operator, constant in comparisons:
        # Code that tests for 0 mostly counts or reports a status, and has no negative values.
        needs_lower = operator in ("<", ">=") or (operator not in (">", "<=") and constant != 0)
        needs_higher = operator not in ("<", ">=")
        values |= {constant - needs_lower, constant, constant + needs_higher}
    return sorted(values) or [0, 1]


def _infer_type(evidence: TypeEvidence) -> Type | None:
    numbers = [*evidence.constants, *(constant for _, constant in evidence.comparisons)]
    if REAL in evidence.types or any(isinstance(number, float) for number in numbers):
        return REAL
    is_flag = BOOLEAN in evidence.types and set(numbers) <= {0, 1}
    is_flag &= all(operator in _EQUALITY_OPERATORS for operator, _ in evidence.comparisons)
    if INTEGER in evidence.types or (numbers and not is_flag):
        return INTEGER
    return next(iter(evidence.types), None)


def _infer_numeric_table(usage: NameUsage, is_real: bool) -> TomlTable:
    evidence = usage.evidence
    # C tests a number by comparing it with 0.
    comparisons = evidence.comparisons + [("!=", 0)] * (BOOLEAN in evidence.types)
    table: TomlTable = {"type": "Real" if is_real else "Integer"}
    if not usage.is_assigned:
        values = get_boundary_values(comparisons, is_real)
        values = [*map(float, values)] if is_real else values
        mark = {"values": f"Sequence{{{', '.join(map(repr, values))}}}"}
        return table | {"init": min(values, key=abs), "Input": mark}
    is_computed = any(member.is_computed for member in evidence.usages)
    if not is_computed and any(member.is_declared for member in evidence.usages):
        # It only copies values whose range the model gives.
        return table | {"init": 0}
    values = [0, *evidence.constants, *get_boundary_values(comparisons, is_real)]
    if is_computed and max(values) <= 1:
        values.append(DEFAULT_COUNTER_LIMIT)
    bounds: TomlTable = {"min": min(values), "max": max(values), "edge": "clip"}
    if is_real:
        bounds["bins"] = DEFAULT_BIN_COUNT
    return table | {"init": 0, "Range": bounds}
