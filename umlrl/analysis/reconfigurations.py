"""`@Reconfigurable`: the actions that set an attribute or an association end directly."""

from dataclasses import replace
from functools import partial

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.marks import read_expression
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.tree_builders import (
    NULL,
    build_integer,
    build_navigation,
    build_not,
    build_unlinked_test,
)
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.lowering.statement_builders import build_self
from umlrl.ir.model.expressions import AttributeRead, StandardCall, Variable
from umlrl.ir.model.metamodel import (
    AssociationEnd,
    Attribute,
    Class,
    Enumeration,
    Operation,
    Parameter,
)
from umlrl.ir.model.statements import Require, SetAttribute, SetRole
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression, Statement
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL

type ReconfigurableFeature = Attribute | AssociationEnd


def is_reconfigurable_by_default(attribute: Attribute) -> bool:
    """Return whether the agent sets `attribute`, without a mark, in a model with no dynamics."""
    is_discrete = attribute.type in (BOOLEAN, INTEGER) or isinstance(attribute.type, Enumeration)
    return is_discrete and not attribute.derivation and "Parameter" not in attribute.marks


def list_reconfigurable_features(
    cls: Class, objects: ObjectTable, is_static: bool
) -> list[ReconfigurableFeature]:
    """List the features of `cls` that the agent sets; `is_static` adds the default ones."""
    attributes = [
        attribute
        for attribute in cls.attributes
        if ("Reconfigurable" in attribute.marks and objects.is_stored(attribute))
        or (is_static and is_reconfigurable_by_default(attribute))
    ]
    roles = (end for end in cls.roles if end.association.is_plain)
    return [*attributes, *(end for end in roles if "Reconfigurable" in end.marks)]


def build_reconfigurations(
    feature: ReconfigurableFeature, objects: ObjectTable, diagnostics: Diagnostics
) -> list[Behavior]:
    """Build the actions of `feature`, not yet lowered for pools and encodings."""
    mark, encodings = feature.marks.get("Reconfigurable"), objects.pools.encodings
    is_encoded = feature in encodings.value_sets
    if isinstance(feature, Attribute) and feature.type in (INTEGER, REAL) and not is_encoded:
        scope = NameScope(objects.model, feature.owner)
        step = mark and read_expression(mark, "step", scope, feature.type, diagnostics)
        return _build_steps(feature, step or build_integer(1))
    if mark and (text := mark.values.get("step")):
        diagnostics.add_error(text.location, f"`{feature}` is not a number, so it has no step")
    if isinstance(feature, AssociationEnd):
        return _build_link_changes(feature)
    value = Variable("value", type=feature.type)
    effect = SetAttribute(_declare_self(feature), feature, value, location=feature.location)
    setter = _build_action(feature, "set", effect, value)
    if is_encoded:
        values = encodings.build_values(feature)
        setter.choices[value.name] = Ocl("its @Range values", feature.location, tree=values)
    return [setter]


def _build_steps(attribute: Attribute, step: Expression) -> list[Behavior]:
    this, type_, location = _declare_self(attribute), attribute.type, attribute.location
    operands = AttributeRead(this, attribute, type=type_, location=location), step
    actions = []
    for verb, sign in (("increase", "+"), ("decrease", "-")):
        value = StandardCall(sign, operands, type=type_, location=location)
        if type_ is REAL:
            value = StandardCall("$undrifted", (value, step), type=REAL)
        effect = SetAttribute(this, attribute, value, location=location)
        actions.append(_build_action(attribute, verb, effect))
    return actions


def _build_link_changes(end: AssociationEnd) -> list[Behavior]:
    this, other = _declare_self(end), Variable("value", type=end.participant)
    current, require = build_navigation(this, end), partial(Require, location=end.location)

    def build_change(verb: str, value: Expression, *guards: Require) -> Behavior:
        effect = SetRole(this, end, value, location=end.location)
        action = _build_action(end, verb, effect, *([] if value is NULL else [other]))
        return replace(action, guards=guards)

    guards = []
    if this.type.conforms_to(other.type) or other.type.conforms_to(this.type):
        is_distinct = build_standard_call("<>", this, other)
        guards.append(require(is_distinct, "no object is linked to itself"))
    if end.multiplicity.is_to_one:
        is_linked = require(build_not(build_unlinked_test(this, end)), f"{end.name} has no link")
        clear = [build_change("clear", NULL, is_linked)] if 0 in end.multiplicity else []
        return [build_change("set", other, *guards), *clear]
    added = build_standard_call("->including", current, other, type=current.type)
    removed = build_standard_call("->excluding", current, other, type=current.type)
    is_absent = build_standard_call("->excludes", current, other)
    is_present = build_standard_call("->includes", current, other)
    return [
        build_change("add", added, *guards, require(is_absent, f"{end.name} already has the link")),
        build_change("remove", removed, require(is_present, f"{end.name} does not have the link")),
    ]


def _get_owner(feature: ReconfigurableFeature) -> Class:
    return feature.owner if isinstance(feature, Attribute) else feature.other_ends[0].participant


def _declare_self(feature: ReconfigurableFeature) -> Variable:
    return build_self(_get_owner(feature), feature.location)


def _build_action(
    feature: ReconfigurableFeature, verb: str, effect: Statement, *arguments: Variable
) -> Behavior:
    cls = _get_owner(feature)
    parameters = [Parameter(argument.name, argument.type) for argument in arguments]
    operation = Operation(f"{feature.name}.{verb}", cls, parameters, location=feature.location)
    return Behavior(operation, cls, (), effect)
