"""Behaviors: the lowered guards and effect of each operation, with the role that its marks give."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from umlrl.analysis.draws import RandomArgument, read_draw
from umlrl.analysis.hash_keys import UNHASHED
from umlrl.analysis.lifecycle import PoolLifecycle
from umlrl.analysis.marks import get_inherited_marks, read_ocl
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.outputs import Emit
from umlrl.analysis.pools import CREATE_OPERATION, DESTROY_OPERATION
from umlrl.analysis.traversal import list_machine_attributes
from umlrl.analysis.tree_builders import declare_parameters
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import UNKNOWN_LOCATION, Diagnostics
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.machines.completions import find_dispatch_procedure
from umlrl.ir.lowering.statement_builders import build_self_read
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import Attribute, Class, Operation, Transition
from umlrl.ir.model.statements import Block, Require
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.trees import Statement
from umlrl.ir.model.types import INTEGER, REAL, CollectionType

type BehaviorRole = Literal["action", "event", "start", "internal"]

_ROLES_BY_MARK: dict[str, BehaviorRole] = {
    "Event": "event",
    "Start": "start",
    "Internal": "internal",
    "Output": "internal",
}


@dataclass(eq=False)
class EventOccurrence:
    """The stochastic or timed condition under which an enabled event fires."""

    kind: str
    """`probability`, `rate` or `after`."""
    value: Ocl
    timer: Attribute | None = None
    """For `after`, the attribute that counts the elapsed ticks."""


@dataclass(eq=False)
class Behavior:
    """An operation as it runs on objects of `cls`, and of subclasses that do not change it."""

    operation: Operation = field(metadata=UNHASHED)
    cls: Class
    guards: tuple[Require, ...]
    effect: Statement
    role: BehaviorRole = "action"
    reward: Ocl | None = None
    occurrence: EventOccurrence | None = None
    draws: dict[str, RandomArgument] = field(default_factory=dict, metadata=UNHASHED)
    """The distribution of each `@Draw` parameter."""
    choices: dict[str, Ocl] = field(default_factory=dict, metadata=UNHASHED)
    """The values of each `@Choose` parameter."""
    input: Attribute | None = None
    """The `@Input` attribute, if this behavior only samples one."""

    def __str__(self) -> str:
        return f"{self.cls.name}::{self.operation.name}"

    @property
    def parameters(self) -> list[Variable]:
        """The parameters of the operation, as variables."""
        return declare_parameters(self.operation)

    @property
    def chosen_parameters(self) -> list[Variable]:
        """The parameters that `@Draw` does not sample."""
        return [parameter for parameter in self.parameters if parameter.name not in self.draws]

    @property
    def has_unbounded_draw(self) -> bool:
        """Whether a sampled parameter has infinitely many values."""
        return any(draw.is_unbounded for draw in self.draws.values())

    @property
    def transitions(self) -> list[Transition]:
        """The transitions that a call can trigger."""
        name = self.operation.name
        return [
            transition
            for machine in self.cls.get_all_machines()
            for transition in machine.transitions
            if any(t.operation and t.operation.name == name for t in transition.triggers)
        ]

    def reads_parameter(self, name: str) -> bool:
        """Return whether a guard or the effect reads the parameter `name`."""
        return any(name in collect_free_names(tree) for tree in (*self.guards, self.effect))


class BehaviorTable:
    """The behaviors of a model by class and operation name, each built on first use.

    Args:
        objects: The objects that operations are called on.
        procedures: The effects of undeclared operations that an extension's trees call.
        activation_flags: For some classes, an attribute that must be true for an event to fire.
        diagnostics: Receives the errors in operations and their marks.
    """

    def __init__(
        self,
        objects: ObjectTable,
        procedures: Mapping[tuple[Class, str], Statement],
        activation_flags: Mapping[Class, Attribute],
        diagnostics: Diagnostics,
    ) -> None:
        self.objects, self.lifecycle = objects, PoolLifecycle(objects)
        self._pools, self._diagnostics = objects.pools, diagnostics
        self._activation_flags = activation_flags
        self._behaviors = {
            (cls, name): _build_procedure(cls, name, self._pools.lower_tree(effect))
            for (cls, name), effect in procedures.items()
        }

    def get_behavior(self, cls: Class, name: str) -> Behavior:
        """Return the behavior of the operation `name` for direct instances of `cls`."""
        if (cls, name) not in self._behaviors:
            self._behaviors[cls, name] = self._build_behavior(cls, name)
        return self._behaviors[cls, name]

    def group_by_behavior(self, cls: Class, name: str) -> dict[Behavior, list[Object]]:
        """Group the instances of `cls` by the behavior that the operation `name` dispatches to."""
        groups: dict[Behavior, list[Object]] = {}
        for obj in self.objects.get_instances(cls):
            groups.setdefault(self.get_behavior(obj.cls, name), []).append(obj)
        return groups

    def lower_behavior(self, behavior: Behavior) -> Behavior:
        """Lower the trees of `behavior` for pools and attribute encodings, in place; return it."""
        if not (pools := self._pools).needs_lowering:
            return behavior
        guards = self.lifecycle.build_guards(behavior.cls, behavior.chosen_parameters)
        behavior.guards = (*guards, *map(pools.lower_tree, behavior.guards))
        effect = pools.lower_tree(behavior.effect)
        behavior.effect = Block((effect, self.lifecycle.build_call_epilogue(behavior.cls)))
        behavior.reward = behavior.reward and pools.lower_text(behavior.reward)
        behavior.choices = {name: pools.lower_text(text) for name, text in behavior.choices.items()}
        if behavior.occurrence:
            behavior.occurrence.value = pools.lower_text(behavior.occurrence.value)
        for draw in behavior.draws.values():
            draw.operands = tuple(map(pools.lower_tree, draw.operands))
        return behavior

    def _build_behavior(self, cls: Class, name: str) -> Behavior:
        if name == CREATE_OPERATION:
            effect = self._pools.lower_tree(self.lifecycle.build_creation(cls))
            return _build_procedure(cls, name, effect)
        if name == DESTROY_OPERATION:
            effect = self.lifecycle.build_destruction(cls, list(self._iter_timers(cls)))
            return _build_procedure(cls, name, effect, *self.lifecycle.build_guards(cls, ()))
        if procedure := find_dispatch_procedure(cls, name):
            operation, effect = procedure
            if operation.owner is not cls:
                return self.get_behavior(operation.owner, name)
            return self.lower_behavior(Behavior(operation, cls, (), effect, "internal"))
        operation, machines = cls.get_all_operations()[name], cls.get_all_machines()
        # Classes share the behavior of the most general class that it is the same for.
        owner = next(
            ancestor
            for ancestor in cls.get_linearization()
            if ancestor.get_all_operations().get(name) is operation
            and ancestor.get_all_machines() == machines
            and self._activation_flags.get(ancestor) is self._activation_flags.get(cls)
        )
        if owner is not cls:
            return self.get_behavior(owner, name)
        call = lower_call(cls, operation, self._diagnostics)
        behavior = Behavior(operation, cls, call.guards, call.effect)
        self._apply_marks(behavior, get_inherited_marks(cls, name))
        return self.lower_behavior(behavior)

    def _iter_timers(self, cls: Class) -> Iterator[Attribute]:
        for name, operation in cls.get_all_operations().items():
            occurrence = None if operation.is_query else self.get_behavior(cls, name).occurrence
            if occurrence and occurrence.timer:
                yield occurrence.timer

    def _apply_marks(self, behavior: Behavior, marks: Mapping[str, Mark]) -> None:
        cls, operation = behavior.cls, behavior.operation
        role_marks = [name for name in _ROLES_BY_MARK if name in marks]
        if len(role_marks) > 1:
            message = f"`{operation}` can't be both @{role_marks[0]} and @{role_marks[1]}"
            self._diagnostics.add_error(marks[role_marks[1]].location, message)
        if role_marks:
            behavior.role = _ROLES_BY_MARK[role_marks[0]]
        elif not operation.is_public:
            behavior.role = "internal"
        if "Output" in marks:
            emit = Emit(Variable("self", type=cls), operation, location=operation.location)
            behavior.effect = Block((emit, behavior.effect), location=operation.location)
        if "Failure" in marks:
            message = f"@Failure marks a Boolean query, and `{operation}` is not a query"
            self._diagnostics.add_error(marks["Failure"].location, message)
        if "Reward" in marks:
            behavior.reward = self._read_reward(behavior, marks["Reward"])
        if "Draw" in marks:
            behavior.draws = self._read_draws(behavior, marks["Draw"])
            if behavior.draws.keys() != marks["Draw"].values.keys():
                # The draw has an error. Do not report a missing range for its parameter as well.
                behavior.role = "internal"
        if "Choose" in marks:
            behavior.choices = self._read_choices(behavior, marks["Choose"])
        if "Event" in marks:
            behavior.occurrence = self._read_occurrence(behavior, marks["Event"])
            if flag := self._activation_flags.get(cls):
                is_active = build_self_read(cls, flag, UNKNOWN_LOCATION)
                guard = Require(is_active, f"{cls}::{flag.name} is false")
                behavior.guards = (guard, *behavior.guards)

    def _make_scope(self, cls: Class, variables: Iterable[Variable] = ()) -> NameScope:
        types = {variable.name: variable.type for variable in variables}
        return NameScope(self.objects.model, cls, types)

    def _read_reward(self, behavior: Behavior, mark: Mark) -> Ocl | None:
        if "value" not in mark.values:
            message = "@Reward on an operation needs a value"
            hint = 'Write @Reward(value="..."); only a query takes @Reward() with no value.'
            self._diagnostics.add_error(mark.location, message, hint)
            return None
        scope = self._make_scope(behavior.cls, behavior.parameters)
        return read_ocl(mark.values["value"], scope, REAL, self._diagnostics)

    def _read_occurrence(self, behavior: Behavior, mark: Mark) -> EventOccurrence | None:
        if len(mark.values) > 1:
            message = "@Event takes one of probability, rate and after"
            self._diagnostics.add_error(mark.location, message)
        kind, text = next(iter(mark.values.items()), ("probability", Text("1", mark.location)))
        scope = self._make_scope(behavior.cls, behavior.chosen_parameters)
        if (value := read_ocl(text, scope, REAL, self._diagnostics)) is None:
            return None
        return EventOccurrence(kind, value, _get_timer(behavior, mark) if kind == "after" else None)

    def _read_choices(self, behavior: Behavior, mark: Mark) -> dict[str, Ocl]:
        choices, scope = {}, self._make_scope(behavior.cls)
        for parameter in behavior.parameters:
            if (text := mark.values.get(name := parameter.name)) is None:
                continue
            if name in behavior.draws:
                self._diagnostics.add_error(text.location, f"`{name}` is both drawn and chosen")
            expected = CollectionType("Collection", parameter.type)
            if choice := read_ocl(text, scope, expected, self._diagnostics):
                choices[name] = choice
        return choices

    def _read_draws(self, behavior: Behavior, mark: Mark) -> dict[str, RandomArgument]:
        """Read `@Draw`. A distribution can read the chosen parameters and earlier sampled ones."""
        draws, parameters = {}, behavior.parameters
        visible = [parameter for parameter in parameters if parameter.name not in mark.values]
        for parameter in parameters:
            if (text := mark.values.get(parameter.name)) is not None:
                scope = self._make_scope(behavior.cls, visible)
                if draw := read_draw(parameter, text, scope, self._diagnostics):
                    draws[parameter.name] = draw
                visible.append(parameter)
        return draws


def _build_procedure(cls: Class, name: str, effect: Statement, *guards: Require) -> Behavior:
    return Behavior(Operation(name, cls, location=cls.location), cls, guards, effect, "internal")


def _get_timer(event: Behavior, mark: Mark) -> Attribute:
    """Return the tick counter of `event`. A time event uses its machine's, which resets it."""
    name = f"{event.operation.name}.elapsed"
    timers = (timer for timer in list_machine_attributes(event.cls) if timer.name == name)
    return next(timers, Attribute(name, event.cls, INTEGER, location=mark.location))
