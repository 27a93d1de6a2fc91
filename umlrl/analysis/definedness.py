"""Static analysis for the effect check: every value that a call writes is defined when it returns.

If nothing can overwrite an undefined value, the call can fail at the write. Often a precondition,
such as a test of the divisors, predicts the failure, which is cheaper than a trial execution.
"""

from collections import Counter
from dataclasses import replace
from itertools import chain

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import CallGraph, StoredFeature, find_assigned_variables
from umlrl.analysis.objects import ObjectTable, is_class, requires_value
from umlrl.analysis.pre_state import is_at_pre, strip_at_pre
from umlrl.analysis.tree_builders import (
    build_for_all,
    build_integer,
    build_is_defined,
    build_null_or,
)
from umlrl.ir.lowering.expression_builders import build_and, build_is_true, build_standard_call
from umlrl.ir.lowering.variable_binding import collect_free_names, compute_tree_key
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import StandardCall, Variable
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType

_ALWAYS_DEFINED_OPERATIONS = ("=", "<>", "isDefined", "oclIsUndefined")
_TOTAL_OPERATIONS = (
    *("+", "-", "*", "<", "<=", ">", ">=", "negate", "abs", "min", "max"),
    *("floor", "round", "ceil", "sin", "cos", "tan", "atan", "exp", "$undrifted"),
)
"""The numeric operations that are defined wherever their operands are."""

type _Conditions = list[Expression]
"""A conjunction."""


def find_rewritten_features(effect: soil.Statement, call_graph: CallGraph) -> set[StoredFeature]:
    """Return the features that `effect` may write more than once for one object."""

    def count_writes(node: soil.Statement) -> Counter[StoredFeature]:
        match node:
            case soil.Block():
                return sum(map(count_writes, node.statements), Counter())
            case soil.Branch():
                return count_writes(node.then) | count_writes(node.otherwise)
            case soil.For() if _writes_only_loop_variable(node):
                return count_writes(node.body)
            case soil.SetAttribute() if not isinstance(node.value, soil.Invocation):
                return Counter([node.attribute])
        return Counter(call_graph.get_writes(node) * 2)

    return {feature for feature, count in count_writes(effect).items() if count > 1}


def _writes_only_loop_variable(loop: soil.For) -> bool:
    """Return whether each iteration of `loop` writes the attributes of a different object."""
    name, type_ = loop.variable.name, loop.source.type
    for node in loop.body.walk():
        match node:
            case soil.SetAttribute(source=Variable() as source) if source.name == name:
                pass
            case soil.SetAttribute():
                return False
            case soil.Assign() | soil.For() if node.variable.name == name:
                return False
    return isinstance(type_, CollectionType) and type_.is_unique


def compute_weakest_precondition(
    behavior: Behavior, objects: ObjectTable, call_graph: CallGraph
) -> Expression | None:
    """Return the condition on the pre-state under which the effect of `behavior` succeeds.

    Returns:
        A condition over `self` and the chosen parameters. None if the effect does more than assign,
        or if the condition would depend on a value that it assigns or samples.
    """
    builder = _PreconditionBuilder(behavior, objects, call_graph)
    try:
        conditions = builder.get_preconditions(behavior.effect, [])
    except _NoPreconditionError:
        return None
    # An argument can be undefined only if it is sampled from a collection.
    nullable = {name for name, draw in behavior.draws.items() if draw.distribution == "choice"}
    defined = (parameter for parameter in behavior.parameters if parameter.name not in nullable)
    tautologies = [compute_tree_key(build_is_defined(parameter)) for parameter in defined]
    required = (test for test in conditions if compute_tree_key(test) not in tautologies)
    precondition = strip_at_pre(build_and(required))
    available = {"self", *(parameter.name for parameter in behavior.chosen_parameters)}
    return precondition if collect_free_names(precondition) <= available else None


class _NoPreconditionError(Exception):
    """The success of an effect cannot be expressed as a condition on the pre-state."""


class _PreconditionBuilder:
    """Propagates conditions backward through an effect."""

    def __init__(self, behavior: Behavior, objects: ObjectTable, call_graph: CallGraph) -> None:
        self._objects, self._call_graph = objects, call_graph
        self._rewritten = find_rewritten_features(behavior.effect, call_graph)

    def get_preconditions(self, node: soil.Statement, after: _Conditions) -> _Conditions:
        """Return what must hold before `node`, for it to succeed and to establish `after`."""
        match node:
            case soil.Block(declared=()):
                for statement in reversed(node.statements):
                    after = self.get_preconditions(statement, after)
                return after
            case soil.Assign() if not isinstance(node.value, soil.Invocation):
                return self._bind_variable(node.variable, node.value, after)
            case soil.Require():
                return [node.condition, *after]
        self._check_unaffected(node, after)
        return [*self._require_success(node), *after]

    def _require_success(self, node: soil.Statement) -> _Conditions:
        match node:
            case soil.SetAttribute() if not isinstance(node.value, soil.Invocation):
                tests = self._require_defined(node.value) if requires_value(node.attribute) else []
                if not (tests and node.attribute in self._rewritten):
                    return [*self._require_defined(node.source), *tests]
            case soil.Block():
                tests = self.get_preconditions(replace(node, declared=()), [])
                local_names = (variable.name for variable in node.declared)
                if collect_free_names(build_and(tests)).isdisjoint(local_names):
                    return tests
            case soil.Branch():
                then = self.get_preconditions(node.then, [])
                otherwise = self.get_preconditions(node.otherwise, [])
                return _build_conditional(build_is_true(node.condition), then, otherwise)
            case soil.For():
                tests = self.get_preconditions(node.body, [])
                self._check_unaffected(node.body, tests)
                # A loop over an undefined collection has no iterations.
                in_all = build_for_all(node.source, node.variable, build_and(tests))
                return [build_null_or(node.source, in_all)] if tests else []
        raise _NoPreconditionError

    def _check_unaffected(self, statement: soil.Statement, conditions: _Conditions) -> None:
        """Raise `_NoPreconditionError` if `statement` writes something that `conditions` read."""
        condition, written = build_and(conditions), set(self._call_graph.get_writes(statement))
        assigned = find_assigned_variables(statement) & collect_free_names(statement)
        if assigned & collect_free_names(condition):
            raise _NoPreconditionError
        for node in condition.walk():
            if not is_at_pre(node) and written & self._call_graph.get_own_reads(node):
                raise _NoPreconditionError

    def _bind_variable(
        self, variable: Variable, value: Expression, conditions: _Conditions
    ) -> _Conditions:
        """Bind `variable` in `conditions`. `value` is evaluated only for those that need it."""
        result, dependent = [], []
        for condition in conditions:
            match condition:
                case StandardCall("isDefined", (Variable(name=variable.name),)):
                    result += self._require_defined(value)
                case _ if variable.name in collect_free_names(condition):
                    dependent.append(condition)
                case _:
                    result.append(condition)
        if dependent:
            result.append(ocl.Let(variable, value, build_and(dependent), type=BOOLEAN))
        return list({compute_tree_key(condition): condition for condition in result}.values())

    def _require_defined(self, node: Expression) -> _Conditions:
        match node:
            case ocl.Constant() if node.value is not None:
                return []
            case Variable(name="self"):
                return []
            case ocl.AttributeRead() if self._is_always_defined(node.attribute):
                return self._require_defined(node.source)
            case ocl.If():
                then, otherwise = map(self._require_defined, (node.then, node.otherwise))
                tests = _build_conditional(node.condition, then, otherwise)
                return tests or self._require_defined(node.condition)
            case ocl.Let():
                tests = self._require_defined(node.body)
                return self._bind_variable(node.variable, node.value, tests)
            case StandardCall(name) if name in _ALWAYS_DEFINED_OPERATIONS:
                return []
            case StandardCall(name, operands) if all(x.type in (INTEGER, REAL) for x in operands):
                if name in _TOTAL_OPERATIONS:
                    return list(chain.from_iterable(map(self._require_defined, operands)))
                if name in ("/", "div", "mod"):
                    # `<>` has a tolerance, so it would treat a small Real as 0.
                    magnitude = build_standard_call("abs", operands[1], type=operands[1].type)
                    is_nonzero = build_standard_call(">", magnitude, build_integer(0))
                    return [*self._require_defined(operands[0]), is_nonzero]
        return [build_is_defined(node)]

    def _is_always_defined(self, attribute: Attribute) -> bool:
        if attribute.derivation or not requires_value(attribute) or not is_class(attribute.owner):
            return False
        return None not in self._objects.list_initial_values(attribute)


def _build_conditional(test: Expression, then: _Conditions, otherwise: _Conditions) -> _Conditions:
    if not (then or otherwise):
        return []
    return [ocl.If(test, build_and(then), build_and(otherwise), type=BOOLEAN)]
