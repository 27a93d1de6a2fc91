"""Prove that conditions are mutually exclusive. An inconclusive proof counts as satisfiable."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from umlrl.ir.lowering.variable_binding import compute_tree_key
from umlrl.ir.model.expressions import Constant, Expression, InState, StandardCall
from umlrl.ir.model.metamodel import EnumLiteral
from umlrl.ir.model.types import BOOLEAN, INTEGER

_MAX_EXPANSIONS = 2_000

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_MIRRORED = {"<": ">", "<=": ">=", "=": "=", "<>": "<>", ">=": "<=", ">": "<"}
_NEGATED = {"<": ">=", "<=": ">", "=": "<>", "<>": "=", ">=": "<", ">": "<="}


@dataclass(frozen=True)
class _Formula:
    """`condition` has the truth value `value` or, unless `is_strict`, is undefined."""

    condition: Expression
    value: bool = True
    is_strict: bool = True


@dataclass(frozen=True)
class _Atom:
    """`subject` compares with `constant` as `comparison` says or, unless `is_strict`, is null."""

    subject: Hashable
    comparison: str
    constant: object
    is_strict: bool
    is_integer: bool = False


def are_exclusive(one: Expression, other: Expression) -> bool:
    """Return whether the conditions `one` and `other` provably cannot both be true."""
    return not is_satisfiable([one, other])


def is_satisfiable(conditions: Iterable[Expression]) -> bool:
    """Return False if a bounded tableau proves that `conditions` cannot all be true."""
    branches = [([_Formula(condition) for condition in conditions], list[_Atom]())]
    for _ in range(_MAX_EXPANSIONS):
        if not branches:
            return False
        formulas, atoms = branches.pop()
        disjunctions: list[list[_Formula]] = []
        is_open = True
        while formulas and is_open:
            match _expand_formula(formulas.pop()):
                case bool(is_possible):
                    is_open = is_possible
                case _Atom(subject) as new_atom:
                    atoms.append(new_atom)
                    is_open = _has_solution([atom for atom in atoms if atom.subject == subject])
                case (True, parts):
                    formulas += parts
                case (False, parts):
                    disjunctions.append(parts)
        if is_open and not disjunctions:
            return True
        if is_open:
            deferred = list(map(_join_disjunction, disjunctions[1:]))
            branches += [([*deferred, formula], [*atoms]) for formula in disjunctions[0]]
    return True


def _join_disjunction(formulas: Sequence[_Formula]) -> _Formula:
    operands = tuple(
        formula.condition
        if formula.value
        else StandardCall("not", (formula.condition,), type=BOOLEAN)
        for formula in formulas
    )
    return _Formula(StandardCall("or", operands, type=BOOLEAN), True, formulas[0].is_strict)


def _expand_formula(formula: _Formula) -> bool | _Atom | tuple[bool, list[_Formula]]:
    """Reduce `formula` to a truth value, an atom, or `(is_conjunction, parts)`."""
    condition, value, is_strict = formula.condition, formula.value, formula.is_strict
    match condition:
        case Constant(value=bool(literal)):
            return literal == value
        case StandardCall("not", (operand,)):
            return True, [_Formula(operand, not value, is_strict)]
        case StandardCall("and" | "or" as name, operands):
            return (name == "and") == value, [
                _Formula(operand, value, is_strict) for operand in operands
            ]
        case StandardCall("implies", (premise, conclusion)):
            parts = [
                _Formula(premise, not value, is_strict),
                _Formula(conclusion, value, is_strict),
            ]
            return not value, parts
        case StandardCall("=" | "<>" as name, (operand, Constant(value=bool(literal)))):
            is_equal = (name == "=") == value
            return True, [_Formula(operand, literal == is_equal, is_equal)]
        case StandardCall(name, (left, right)) if name in _COMPARISONS:
            return _build_atom(left, name if value else _NEGATED[name], right, is_strict)
        case InState(source, state, at_pre):
            subject = (compute_tree_key(source), state.region, at_pre)
            return _Atom(subject, "=" if value else "<>", state, is_strict and value)
    return _Atom(compute_tree_key(condition), "=", value, is_strict)


def _build_atom(left: Expression, comparison: str, right: Expression, is_strict: bool) -> _Atom:
    # Equality is defined for null too, so only `=` says anything about definedness.
    is_strict = comparison == "=" or (is_strict and comparison != "<>")
    for subject, sign, other in ((left, comparison, right), (right, _MIRRORED[comparison], left)):
        constant = _get_constant(other)
        if constant is not None and (sign in ("=", "<>") or isinstance(constant, int | float)):
            return _Atom(
                compute_tree_key(subject), sign, constant, is_strict, subject.type is INTEGER
            )
    first, second = compute_tree_key(left), compute_tree_key(right)
    if repr(first) > repr(second):
        first, second, comparison = second, first, _MIRRORED[comparison]
    return _Atom((first, "-", second), comparison, 0, is_strict)


def _get_constant(expression: Expression) -> object:
    match expression:
        case Constant(value=int() | float() | str() | EnumLiteral() as value):
            return value
        case StandardCall("negate", (Constant(value=int() | float() as number),)):
            return -number
    return None


def _has_solution(atoms: Sequence[_Atom]) -> bool:
    """Return whether some value of one subject satisfies all its `atoms`."""
    if not any(atom.is_strict for atom in atoms):
        return True
    constants = [atom.constant for atom in atoms]
    candidates: list[object] = [*constants]
    numbers = sorted(value for value in constants if isinstance(value, int | float))
    if len(numbers) == len(constants):
        candidates += [number + offset for number in numbers for offset in (-1, 1)]
        if not (atoms[0].is_integer and all(isinstance(value, int) for value in numbers)):
            candidates += [(low + high) / 2 for low, high in pairwise(numbers)]
    elif any(atom.comparison not in ("=", "<>") for atom in atoms):
        return True
    return any(
        all(_COMPARISONS[atom.comparison](candidate, atom.constant) for atom in atoms)
        for candidate in candidates
    )
