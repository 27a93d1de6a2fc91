"""Invariant checks: an invariant bound to one object, and the actions that can violate it."""

from collections.abc import Iterable
from dataclasses import dataclass

from umlrl.analysis.marks import get_mark_values, read_ocl
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.pools import ObjectPools
from umlrl.analysis.traversal import iter_invariants
from umlrl.analysis.tree_builders import build_all_instances
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.variable_binding import substitute_variables
from umlrl.ir.model.expressions import Constant, If, Loop, Variable
from umlrl.ir.model.metamodel import Invariant
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, REAL


@dataclass(eq=False)
class InvariantCheck:
    """An invariant applied to one object."""

    invariant: Invariant
    target: Object | None
    """None for an existential invariant, which applies to its class as a whole."""

    @property
    def name(self) -> str:
        """The name that users see, such as `tank.NotEmpty`."""
        return f"{self.target.name}.{self.invariant.name}" if self.target else str(self.invariant)


def list_checks(objects: ObjectTable) -> list[InvariantCheck]:
    """Bind each invariant to the instances of its class."""
    return [
        InvariantCheck(invariant, target)
        for invariant in iter_invariants(objects.model)
        for target in ([None] if invariant.existential else objects.get_instances(invariant.owner))
    ]


def build_invariant_condition(invariant: Invariant) -> Expression:
    """Return `invariant` as a condition whose only free variable is `self`."""
    cls, body = invariant.owner, invariant.condition.expression
    first, *others = invariant.variables or ("self",)
    instances, this = build_all_instances(cls), Variable("self", type=cls)
    quantifier = "exists" if invariant.existential else "forAll"
    if others:
        variables = tuple(Variable(name, type=cls) for name in others)
        body = Loop(quantifier, instances, variables, body, type=BOOLEAN)
    if first != "self":
        body = substitute_variables(body, {first: this})
    if invariant.existential:
        return Loop(quantifier, instances, (Variable("self", type=cls),), body, type=BOOLEAN)
    return body


def lower_conditions(
    checks: Iterable[InvariantCheck], pools: ObjectPools
) -> dict[Invariant, Expression]:
    """Return the condition of each invariant in `checks`, true for an object that is absent."""
    true = Constant(True, type=BOOLEAN)
    return {
        invariant: _lower_for_pools(invariant, build_invariant_condition(invariant), true, pools)
        for invariant in dict.fromkeys(check.invariant for check in checks)
    }


def read_goal_weights(objects: ObjectTable, diagnostics: Diagnostics) -> dict[Invariant, Ocl]:
    """Type-check the `weight` of each soft goal. It is 0 for an object that does not exist."""
    weights, zero = {}, Constant(0.0, type=REAL)
    for invariant in iter_invariants(objects.model):
        if text := get_mark_values(invariant, "Goal").get("weight"):
            scope = NameScope(objects.model, None if invariant.existential else invariant.owner)
            if weight := read_ocl(text, scope, REAL, diagnostics):
                weight.tree = _lower_for_pools(invariant, weight.expression, zero, objects.pools)
                weights[invariant] = weight
    return weights


def _lower_for_pools(
    invariant: Invariant, expression: Expression, default: Constant, pools: ObjectPools
) -> Expression:
    """Lower `expression`, so that its value is `default` where `self` does not exist."""
    expression = pools.lower_tree(expression)
    if invariant.existential or not pools.is_pooled(invariant.owner):
        return expression
    exists = pools.build_exists_test(Variable("self", type=invariant.owner))
    return If(exists, expression, default, type=default.type)
