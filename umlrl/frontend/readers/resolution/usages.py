"""Collect from syntax trees how the foreign texts of one class use their names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from umlrl.frontend.readers.notations.c_like import ForeignTree, list_subtrees, parse_number
from umlrl.frontend.readers.resolution.external_code import is_external
from umlrl.frontend.readers.resolution.references import (
    PathReference,
    PathResolver,
    get_member_type,
)
from umlrl.frontend.readers.resolution.spelling import find_misspelling
from umlrl.frontend.readers.resolution.type_inference import NameUsage
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Attribute, Enumeration, Operation
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, STRING, Type

_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class _OperandInfo:
    """What is known about the value of an expression."""

    type: Type | None = None
    constant: float | None = None
    usage: NameUsage | None = None
    """The name that is the whole expression."""
    terms: tuple[NameUsage, ...] | None = None
    """The names in the expression, if it is arithmetic."""

    def list_usages(self) -> Sequence[NameUsage]:
        return self.terms or ([self.usage] if self.usage else [])


@dataclass(frozen=True)
class UsageCollector:
    """Adds to `usages` what the parsed fragment `source` shows, and lists its misspellings."""

    usages: dict[str, NameUsage]
    resolver: PathResolver
    source: str
    location: SourceLocation
    misspellings: list[tuple[str, str]] = field(default_factory=list)

    def visit_statement(self, node: ForeignTree) -> None:
        """Visit a statement, a sequence of statements, or a whole condition."""
        children = list_subtrees(node)
        match node.data:
            case "assignment" if node.children[1] in ("=", ":="):
                self._visit_assignment(children[0], self._visit_value(children[1]))
            case "assignment" | "increment":
                self._visit_assignment(children[0], self._visit_arithmetic(children))
            case "call_statement":
                self._visit_arguments(children[0], self._resolve_path(children[0], is_call=True))
            case _:
                if node.data in ("condition", "if_statement"):
                    self._visit_condition(children.pop(0))
                for child in children:
                    self.visit_statement(child)

    def _visit_condition(self, node: ForeignTree) -> None:
        if usage := self._visit_value(node).usage:
            usage.is_tested = True
            usage.evidence.types.append(BOOLEAN)

    def _visit_value(self, node: ForeignTree) -> _OperandInfo:
        children = list_subtrees(node)
        match node.data:
            case "number":
                return _OperandInfo(constant=parse_number(str(node.children[0])))
            case "boolean" | "string":
                return _OperandInfo(BOOLEAN if node.data == "boolean" else STRING)
            case "path":
                operand = self._visit_path(node)
                assert operand.usage
                operand.usage.is_read = True
                return operand
            case "unary_sign" if children[0].data == "number":
                sign = -1 if node.children[0] == "-" else 1
                return _OperandInfo(constant=sign * parse_number(str(children[0].children[0])))
            case "conditional":
                self._visit_condition(children[0])
                first, second = map(self._visit_value, children[1:])
                self._unify_operands(first, second)
                return first if first.usage or first.type else self._visit_arithmetic(children[1:])
            case "equality_test" | "binary_operation" if str(node.children[1])[0] in "=!<>":
                left, right = map(self._visit_value, children)
                operator = str(node.children[1])
                self._record_comparison(left, operator, right)
                self._record_comparison(right, _MIRRORED_OPERATORS.get(operator, operator), left)
                return _OperandInfo(BOOLEAN)
            case "logical_operation" | "symbol_negation" | "keyword_negation":
                for child in children:
                    self._visit_condition(child)
                return _OperandInfo(BOOLEAN)
        return self._visit_arithmetic(children)

    def _visit_path(self, path: ForeignTree) -> _OperandInfo:
        reference = self._resolve_path(path)
        name, member = reference.name, reference.member
        type_ = get_member_type(member)
        type_ = type_ if self.resolver.is_known_type(type_) else None
        self._visit_arguments(path, reference)
        if name not in self.usages:
            has_external_result = isinstance(member, Operation) and is_external(member)
            usage = NameUsage(name, self.location, type_ is not None and not has_external_result)
            usage.evidence.types += [type_] if type_ else []
            self.usages[name] = usage
        return _OperandInfo(type_, _get_initial_number(member), self.usages[name])

    def _resolve_path(self, path: ForeignTree, is_call: bool = False) -> PathReference:
        reference = self.resolver.resolve_path(path, self.source, is_call)
        if reference.misspelling:
            self.misspellings.append(reference.misspelling)
        return reference

    def _visit_arguments(self, path: ForeignTree, reference: PathReference) -> None:
        """Visit the arguments of an operation that the model defines. Others are not evaluated."""
        if isinstance(operation := reference.member, Operation) and not is_external(operation):
            argument_lists = list_subtrees(list_subtrees(path)[-1])
            arguments = list_subtrees(argument_lists[0]) if argument_lists else []
            for parameter, argument in zip(operation.parameters, arguments, strict=False):
                self._record_copy(self._visit_value(argument), _OperandInfo(parameter.type))

    def _visit_arithmetic(self, nodes: list[ForeignTree]) -> _OperandInfo:
        operands = [self._visit_value(node) for node in nodes]
        is_real = any(value.type is REAL or isinstance(value.constant, float) for value in operands)
        terms = tuple(usage for operand in operands for usage in operand.list_usages())
        for term in terms:
            term.evidence.types.append(INTEGER)
        return _OperandInfo(REAL if is_real else INTEGER, terms=terms)

    def _visit_assignment(self, path: ForeignTree, value: _OperandInfo) -> None:
        target = self._visit_path(path)
        assert target.usage
        target.usage.is_assigned = True
        target.usage.is_computed |= value.terms is not None
        if value.constant is not None:
            target.usage.evidence.constants.append(value.constant)
        self._record_copy(value, target)

    def _record_copy(self, value: _OperandInfo, target: _OperandInfo) -> None:
        for usage in value.list_usages():
            usage.is_copied = True
        self._unify_operands(target, value)
        self._unify_operands(value, target)

    def _record_comparison(self, operand: _OperandInfo, operator: str, other: _OperandInfo) -> None:
        # Values around a constant decide `x > 5` but not `x - y > 5`. They still bound a counter.
        counters = [term for term in operand.terms or () if term.is_assigned]
        for usage in [operand.usage] if operand.usage else counters:
            if other.constant is not None:
                usage.evidence.comparisons.append((operator, other.constant))
            usage.is_tested |= other.usage is None and other.terms is None
            usage.is_tested |= not usage.is_symbol and isinstance(other.type, Enumeration)
        if operator not in _MIRRORED_OPERATORS:
            self._unify_operands(operand, other)

    def _unify_operands(self, operand: _OperandInfo, other: _OperandInfo) -> None:
        """Record that `operand` takes the same values as `other`."""
        if (usage := operand.usage) is None:
            return
        if other.usage:
            usage.merge_evidence(other.usage)
        elif other.type:
            usage.evidence.types.append(other.type)
        literals = other.type.literals if isinstance(other.type, Enumeration) else []
        misspelling = find_misspelling(usage.name, map(str, literals))
        if misspelling and not usage.is_declared:
            self.misspellings.append(misspelling)


def _get_initial_number(member: object) -> float | None:
    """Return the default value of a numeric attribute, such as a limit, if it is a literal."""
    if isinstance(member, Attribute) and member.initial and member.type in (INTEGER, REAL):
        with suppress(ValueError):
            return parse_number(member.initial.text.strip())
    return None
