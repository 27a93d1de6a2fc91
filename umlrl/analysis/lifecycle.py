"""Creation and destruction of pooled objects, and the conditions on pools and collections.

An object that does not exist has no links, and its variables have their default values. So each
logical state has one representation, whatever its history.
"""

from collections.abc import Iterable, Iterator, Sequence

from umlrl.analysis.layout import StateLayout
from umlrl.analysis.objects import ObjectTable, requires_value
from umlrl.analysis.traversal import (
    iter_attributes,
    list_machine_attributes,
    list_stored_attributes,
)
from umlrl.analysis.tree_builders import (
    NULL,
    build_constant_set,
    build_for_all,
    build_not,
    build_null_or,
    build_unlinked_test,
)
from umlrl.ir.diagnostics import UNKNOWN_LOCATION
from umlrl.ir.lowering.expression_builders import build_and, build_standard_call
from umlrl.ir.lowering.machines.reactions import lower_creation
from umlrl.ir.lowering.statement_builders import (
    build_block,
    build_branch,
    build_self,
    build_self_read,
    build_self_write,
)
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import INTEGER, REAL, CollectionType


class PoolLifecycle:
    """Builds the statements that keep the pools of `objects` consistent."""

    def __init__(self, objects: ObjectTable) -> None:
        self._objects, self._pools = objects, objects.pools
        self._default_constants: dict[Attribute, Attribute] = {}
        """For each numeric attribute, a constant with its default, which depends on its range."""

    def build_guards(self, cls: Class, arguments: Sequence[Variable]) -> tuple[soil.Require, ...]:
        """Build the guards that the target of a call on `cls`, and its `arguments`, exist."""
        pools, guards = self._pools, []
        if pools.is_pooled(cls):
            guards.append(soil.Require(self._build_self_exists(cls), "the object does not exist"))
        for argument in arguments:
            if pools.is_pooled(argument.type):
                test = build_null_or(argument, pools.build_exists_test(argument))
                guards.append(soil.Require(test, f"`{argument.name}` does not exist"))
        for argument in arguments:
            if isinstance(argument.type, CollectionType) and pools.is_pooled(argument.type.element):
                element = Variable("$element", type=argument.type.element)
                test = build_for_all(argument, element, pools.build_exists_test(element))
                guards.append(soil.Require(test, f"an element of `{argument.name}` does not exist"))
        return tuple(guards)

    def build_creation(self, cls: Class) -> soil.Statement:
        """Build the effect that makes a spare object of `cls` exist, and initializes it."""
        flag = self._pools.flags[cls]
        statements = [build_self_write(cls, flag, True, flag.location)]
        for attribute in list_stored_attributes(cls):
            if (init := attribute.initial) and attribute in self._pools.mutable_attributes:
                statements.append(build_self_write(cls, attribute, init.expression, init.location))
        return build_block(*statements, lower_creation(cls))

    def build_destruction(self, cls: Class, timers: Iterable[Attribute]) -> soil.Statement:
        """Build the effect that unlinks an object of `cls`, and resets it and its `timers`."""
        flag = self._pools.flags[cls]
        this = build_self(cls, flag.location)
        statements: list[soil.Statement] = [
            soil.SetRole(this, end, NULL, location=end.location) for end in _list_stored_roles(cls)
        ]
        for attribute in self._list_references():
            if cls.conforms_to(attribute.type):
                owner = Variable("owner", type=attribute.owner)
                read = ocl.AttributeRead(owner, attribute, type=attribute.type)
                clear = soil.SetAttribute(owner, attribute, NULL, location=attribute.location)
                body = build_branch(build_standard_call("=", read, this), clear)
                statements.append(soil.For(owner, self._build_instances(attribute.owner), body))
        reset = self._build_reset(cls, [*self._list_variables(cls), *timers])
        return build_block(*statements, reset, build_self_write(cls, flag, False, flag.location))

    def build_call_epilogue(self, cls: Class) -> soil.Statement:
        """Build the statement that undoes the transition of a call that destroyed its target."""
        if not self._pools.is_pooled(cls):
            return build_block()
        reset = self._build_reset(cls, _list_persistent_machine_attributes(cls))
        return build_branch(build_not(self._build_self_exists(cls)), reset)

    def build_conditions(self, layout: StateLayout) -> list[soil.Require]:
        """Build the conditions that hold between calls, and in any state that a user supplies.

        This also assigns the default constants, from the ranges in `layout`.
        """
        conditions = list(self._iter_conditions())
        for storage in self._pools.encodings.collections.values():
            if column := layout.columns.get(item := storage.items[0]):
                paddings = {
                    obj: None if item.optional else layout.get_default_value(item, obj)
                    for obj in column.domains
                }
                conditions.append(storage.build_condition(paddings))
        for attribute, constant in self._default_constants.items():
            for obj in self._objects.get_instances(attribute.owner):
                obj.values[constant] = layout.get_default_value(attribute, obj)
        return conditions

    def _iter_conditions(self) -> Iterator[soil.Require]:
        for cls in self._pools.flags:
            this, exists = Variable("self", type=cls), self._build_self_exists(cls)
            roles = [end for end in _list_stored_roles(cls) if end.association.is_plain]
            instances = build_constant_set(self._objects.get_direct_instances(cls), cls)
            for end in roles:
                if end.multiplicity.lower:
                    is_linked = build_not(build_unlinked_test(this, end))
                    test = build_standard_call("implies", exists, is_linked)
                    reason = f"a multiplicity of {end.association} would be broken"
                    yield soil.Require(build_for_all(instances, this, test), reason)
            is_reset = [build_unlinked_test(this, end) for end in roles]
            for attribute in self._list_variables(cls):
                value = build_self_read(cls, attribute, UNKNOWN_LOCATION)
                default = self._build_default(cls, attribute)
                is_reset.append(build_standard_call("=", value, default))
            if is_reset:
                test = build_standard_call("or", exists, build_and(is_reset))
                reason = f"it would change a {cls} that does not exist"
                yield soil.Require(build_for_all(instances, this, test), reason)
        collections = self._pools.encodings.collections.values()
        items = [i for c in collections for i in c.items if self._pools.is_pooled(i.type)]
        for attribute in self._list_references() + items:
            cls = attribute.owner
            value = build_self_read(cls, attribute, UNKNOWN_LOCATION)
            test = build_null_or(value, self._pools.build_exists_test(value))
            test = build_for_all(self._build_instances(cls), Variable("self", type=cls), test)
            yield soil.Require(test, f"{attribute} would refer to an object that does not exist")
        for pool in self._pools.sizes:
            yield self._pools.build_capacity_check(pool, 0)

    def _build_self_exists(self, cls: Class) -> Expression:
        return self._pools.build_exists_test(Variable("self", type=cls))

    def _build_instances(self, cls: Class) -> Expression:
        return build_constant_set(self._objects.get_instances(cls), cls)

    def _list_references(self) -> list[Attribute]:
        """List the stored attributes that can refer to a pooled object."""
        attributes = iter_attributes(self._objects.model)
        return [a for a in attributes if not a.derivation and self._pools.is_pooled(a.type)]

    def _list_variables(self, cls: Class) -> list[Attribute]:
        mutable = filter(self._pools.mutable_attributes.__contains__, list_stored_attributes(cls))
        storage = self._pools.encodings.get_storage(*mutable)
        return storage + _list_persistent_machine_attributes(cls)

    def _build_reset(self, cls: Class, attributes: Iterable[Attribute]) -> soil.Statement:
        writes = (
            build_self_write(
                cls, attribute, self._build_default(cls, attribute), attribute.location
            )
            for attribute in dict.fromkeys(attributes)
        )
        return build_block(*writes)

    def _build_default(self, cls: Class, attribute: Attribute) -> Expression:
        type_ = attribute.type
        if type_ in (INTEGER, REAL):
            if attribute not in self._default_constants:
                constant = Attribute(f"default {attribute.name}", attribute.owner, type_)
                self._default_constants[attribute] = constant
                for obj in self._objects.get_instances(attribute.owner):
                    obj.values[constant] = 0  # A placeholder until the layout has the ranges.
            return build_self_read(cls, self._default_constants[attribute], UNKNOWN_LOCATION)
        values = self._objects.list_values(type_) if requires_value(attribute) else None
        return ocl.Constant(values[0], type=type_) if values else NULL


def _list_persistent_machine_attributes(cls: Class) -> list[Attribute]:
    attributes = list_machine_attributes(cls)
    return [attribute for attribute in attributes if not attribute.name.startswith("$")]


def _list_stored_roles(cls: Class) -> list[AssociationEnd]:
    ends = (end for owner in cls.get_linearization() for end in owner.roles)
    return [end for end in ends if not end.association.is_derived]
