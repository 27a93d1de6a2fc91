"""Define the UML metamodel: classes, associations, state machines and instance specifications.

These classes refer to each other recursively, so they share one module.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Literal

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.model.elements import Constraint, Element
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.naming import make_numbered_name
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import ANY, CollectionType, Type
from umlrl.runtime.core.assumptions import AssumptionKind

MAX_ANCESTORS = 200


@dataclass(eq=False, repr=False)
class Enumeration(Element, Type):
    """Represent an enumeration type."""

    literals: list[EnumLiteral] = field(default_factory=list)

    def add_literal(self, name: str) -> EnumLiteral:
        """Append a literal called `name`, and return it."""
        self.literals.append(EnumLiteral(name, self, len(self.literals)))
        return self.literals[-1]


@dataclass(eq=False, repr=False)
class EnumLiteral(Element):
    """Represent the literal at position `index` of an enumeration."""

    enumeration: Enumeration
    index: int


@dataclass(eq=False, repr=False)
class Parameter(Element):
    """Represent a parameter of an operation, or a qualifier of an association end."""

    type: Type

    @property
    def declaration(self) -> str:
        """The text `name : Type`."""
        return f"{self.name} : {self.type}"


@dataclass(eq=False, repr=False)
class Feature(Element):
    """Represent an element that a classifier owns."""

    owner: Class

    def __str__(self) -> str:
        return f"{self.owner.name}::{self.name}"


@dataclass(eq=False, repr=False)
class Attribute(Feature):
    """Represent a stored or derived attribute."""

    type: Type
    initial: Ocl | None = None
    derivation: Ocl | None = None
    optional: bool = False
    """Whether null is a valid value, as it is for the variable of an inactive region."""


@dataclass(eq=False, repr=False)
class Operation(Feature):
    """Represent an operation or query, with its body and conditions."""

    parameters: list[Parameter] = field(default_factory=list)
    result: Type | None = None
    is_query: bool = False
    is_public: bool = True
    body: Ocl | Soil | None = None
    preconditions: list[Constraint] = field(default_factory=list)
    postconditions: list[Constraint] = field(default_factory=list)
    implicit: bool = False
    """Whether it is synthesized for a signal, a named trigger or a time event."""

    @property
    def signature(self) -> str:
        """The text `name(parameters) : Result`."""
        parameter_list = ", ".join(parameter.declaration for parameter in self.parameters)
        return f"{self.name}({parameter_list})" + (f" : {self.result}" if self.result else "")

    def get_conditions(self, kind: str) -> list[Constraint]:
        """Return the preconditions if `kind` is `pre`, and the postconditions otherwise."""
        return self.preconditions if kind == "pre" else self.postconditions

    def add_condition(
        self, kind: str, name: str, condition: Ocl, location: SourceLocation
    ) -> Constraint:
        """Append a precondition or a postcondition, and return it.

        Args:
            kind: `pre` or `post`.
            name: The constraint's name. If it is empty, one is generated, such as `pre1`.
            condition: The Boolean expression.
            location: Where the constraint is declared.
        """
        conditions = self.get_conditions(kind)
        unique_name = name or make_numbered_name(
            kind, {constraint.name for constraint in conditions}
        )
        conditions.append(Constraint(unique_name, condition, anonymous=not name, location=location))
        return conditions[-1]

    def get_condition_label(self, constraint: Constraint) -> str:
        """Return the name of `constraint`, after the operation's name if it is anonymous."""
        return f"{self.name} {constraint}" if constraint.anonymous else constraint.name


@dataclass(eq=False, repr=False)
class Invariant(Feature):
    """Represent a class invariant."""

    condition: Ocl
    variables: tuple[str, ...] = ()
    """The names in `context a, b : C`. With fewer than two, `self` is also bound."""
    existential: bool = False


@dataclass(eq=False, repr=False)
class Class(Element, Type):
    """Represent a class, data type, signal or interface. Its lists omit inherited features."""

    kind: Literal["class", "dataType", "signal", "interface"] = "class"
    abstract: bool = False
    parents: list[Class] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    invariants: list[Invariant] = field(default_factory=list)
    machines: list[StateMachine] = field(default_factory=list)
    roles: list[AssociationEnd] = field(default_factory=list)
    """The far association ends that its objects can navigate to."""
    association: Association | None = None
    """The association of which it is the association class."""

    def get_linearization(self) -> list[Class]:
        """Return the ancestors and then this class, each after all of its own ancestors."""
        if not self.parents:
            return [self]
        visited: dict[Class, None] = {}

        def visit_class(cls: Class) -> None:
            for parent in cls.parents:
                if parent not in visited:
                    visit_class(parent)
            visited[cls] = None

        visit_class(self)
        return list(visited)

    def conforms_to(self, other: Type) -> bool:
        """Return whether `other` is this class, one of its ancestors or `OclAny`."""
        return other is self or other is ANY or other in self.get_linearization()

    def get_all_attributes(self) -> dict[str, Attribute]:
        """Return the own and inherited attributes by name."""
        return {
            attribute.name: attribute
            for cls in self.get_linearization()
            for attribute in cls.attributes
        }

    def get_all_operations(self) -> dict[str, Operation]:
        """Return the own and inherited operations by name. An override replaces its base."""
        return {
            operation.name: operation
            for cls in self.get_linearization()
            for operation in cls.operations
        }

    def get_all_roles(self) -> dict[str, AssociationEnd]:
        """Return the own and inherited navigable ends by role name."""
        return {end.name: end for cls in self.get_linearization() for end in cls.roles}

    def get_all_machines(self) -> list[StateMachine]:
        """Return the own and inherited state machines, those of ancestors first."""
        return [machine for cls in self.get_linearization() for machine in cls.machines]

    def get_constructor(self) -> Operation:
        """Return a data type's declared constructor, or one that takes its stored attributes."""
        name = self.name.rpartition("#")[2]
        if declared := next((member for member in self.operations if member.name == name), None):
            return declared
        stored = (member for member in self.get_all_attributes().values() if not member.derivation)
        parameters = [Parameter(attribute.name, attribute.type) for attribute in stored]
        return Operation(name, self, parameters)


@dataclass(frozen=True)
class Multiplicity:
    """Represent the numbers of objects that an association end allows."""

    ranges: tuple[tuple[int, int | None], ...] = ((1, 1),)
    """Inclusive bounds; None is `*`."""

    def __str__(self) -> str:
        return ",".join(
            str(low) if low == high else f"{low}..{'*' if high is None else high}"
            for low, high in self.ranges
        )

    def __contains__(self, count: int) -> bool:
        return any(low <= count and (high is None or count <= high) for low, high in self.ranges)

    @property
    def lower(self) -> int:
        """The smallest allowed count."""
        return min(low for low, _ in self.ranges)

    @property
    def upper(self) -> int | None:
        """The largest allowed count, or None if it is unbounded."""
        upper_bounds = [high for _, high in self.ranges if high is not None]
        return max(upper_bounds) if len(upper_bounds) == len(self.ranges) else None

    @property
    def is_to_one(self) -> bool:
        """Whether at most one object is allowed."""
        return all(high is not None and high <= 1 for _, high in self.ranges)


@dataclass(eq=False, repr=False)
class AssociationEnd(Element):
    """Represent an association end. Its name is the role by which others reach `participant`."""

    association: Association
    participant: Class
    multiplicity: Multiplicity = Multiplicity()
    ordered: bool = False
    qualifiers: list[Parameter] = field(default_factory=list)
    """The keys with which an object at this end selects objects at the other, as in USE."""
    union: bool = False
    subsets: list[AssociationEnd] = field(default_factory=list)
    redefines: list[AssociationEnd] = field(default_factory=list)
    derivation: Ocl | None = None
    derivation_parameters: list[Parameter] = field(default_factory=list)

    @property
    def index(self) -> int:
        """Its position in `association.ends`."""
        return self.association.ends.index(self)

    @property
    def opposite(self) -> AssociationEnd:
        """The other end of a binary association."""
        (other,) = self.other_ends
        return other

    @property
    def other_ends(self) -> list[AssociationEnd]:
        """All ends of the association except this one."""
        return [end for end in self.association.ends if end is not self]

    def get_navigation_type(
        self, near: AssociationEnd, element: Type | None = None, *, keyed: bool = False
    ) -> Type:
        """Return the OCL type of a navigation to this end.

        Args:
            near: The end at which the navigation starts.
            element: The element type of the result. The default is `participant`.
            keyed: Whether the navigation supplies values for the qualifiers of `near`.
        """
        element, is_to_many = element or self.participant, not self.multiplicity.is_to_one
        if not keyed and (near.qualifiers or (is_to_many and self.qualifiers)):
            return CollectionType("Sequence" if self.ordered else "Bag", element)
        if is_to_many or (len(self.association.ends) > 2 and not keyed):
            return CollectionType("OrderedSet" if self.ordered else "Set", element)
        return element

    def refines(self, general: AssociationEnd) -> bool:
        """Return whether this end is `general`, or transitively subsets or redefines it."""
        return general in find_reachable([self], lambda end: (*end.subsets, *end.redefines))


@dataclass(eq=False, repr=False)
class Association(Element):
    """Represent a binary or n-ary association."""

    kind: Literal["association", "aggregation", "composition"] = "association"
    """For an aggregation or a composition, the first end is the whole."""
    ends: list[AssociationEnd] = field(default_factory=list)
    link_class: Class | None = None

    @property
    def is_derived(self) -> bool:
        """Whether its links are computed from an end's derivation or from a union of subsets."""
        return any(end.derivation or end.union for end in self.ends)

    @property
    def is_plain(self) -> bool:
        """Whether it is binary and has no qualifiers, so that one role determines its links."""
        return len(self.ends) == 2 and not any(end.qualifiers for end in self.ends)

    def register_roles(self) -> None:
        """Add each end to the `roles` of the classes at the other ends."""
        for far in self.ends:
            for near in far.other_ends:
                if far not in near.participant.roles:
                    near.participant.roles.append(far)


VertexKind = Literal[
    "state",
    "final",
    "initial",
    "choice",
    "junction",
    "fork",
    "join",
    "shallowHistory",
    "deepHistory",
    "entryPoint",
    "exitPoint",
    "terminate",
]


@dataclass(eq=False, repr=False)
class Vertex(Element):
    """Represent a state or pseudostate. A connection point is in a region of its state."""

    region: Region
    kind: VertexKind = "state"
    regions: list[Region] = field(default_factory=list)
    """The regions of a composite state. A submachine state has a copy of its submachine's."""
    invariant: Ocl | None = None
    entry: Soil | None = None
    exit: Soil | None = None
    activity: Soil | None = None
    """The do-activity. Its statement is empty if only its existence is known."""
    finish_operation: Operation | None = None
    """The implicit event that completes the do-activity, if a transition waits for that."""

    @property
    def is_state(self) -> bool:
        """Whether it is a state or a final state, rather than a transient pseudostate."""
        return self.kind in ("state", "final")

    @property
    def literal(self) -> EnumLiteral:
        """The value of its region's variable while it is active."""
        return self.region.literals[self]


@dataclass(eq=False, repr=False)
class Region(Element):
    """Represent a region of a state machine or of the composite state `parent`."""

    machine: StateMachine
    parent: Vertex | None = None
    vertices: list[Vertex] = field(default_factory=list)

    @cached_property
    def _enumeration(self) -> Enumeration:
        return Enumeration(self.machine.name, location=self.location)

    @cached_property
    def literals(self) -> dict[Vertex, EnumLiteral]:
        """The value of `variable` for each state of the region."""
        states = (vertex for vertex in self.vertices if vertex.is_state)
        return {state: self._enumeration.add_literal(state.name) for state in states}

    @cached_property
    def variable(self) -> Attribute:
        """The attribute that holds the active state, or null while the region is inactive.

        It reduces interpreting and compiling a machine to attributes and statements. The regions
        of a machine must have distinct names before this property is first read.
        """
        machine = self.machine
        return Attribute(
            machine.name if machine.is_flat else f"{machine.name}.{self.name}",
            machine.owner,
            next(iter(self.literals.values())).enumeration,
            optional=self.parent is not None,
            location=machine.location,
        )

    def add_state(self, name: str, location: SourceLocation) -> Vertex:
        """Add a state and its literal to a region whose `variable` may already be in use."""
        state = Vertex(name, self, location=location)
        self.literals[state] = self._enumeration.add_literal(name)
        self.vertices.append(state)
        return state


@dataclass(eq=False, repr=False)
class Trigger(Element):
    """Represent a transition's trigger. Signals and triggers with only a name are `named`."""

    kind: Literal["call", "named", "time", "change"]
    operation: Operation | None = None
    """The called operation, or the implicit operation of a named or time trigger."""
    when: Ocl | None = None
    """The delay in seconds of a relative time event, or the condition of a change event."""


@dataclass(eq=False, repr=False)
class Transition(Element):
    """Represent a transition between two vertices."""

    source: Vertex
    target: Vertex
    triggers: list[Trigger] = field(default_factory=list)
    guard: Ocl | None = None
    """The guard, in whose scope are the parameters of the triggering operation."""
    is_else: bool = False
    postcondition: Ocl | None = None
    effect: Soil | None = None
    kind: Literal["external", "internal", "local"] = "external"

    def __str__(self) -> str:
        return f"{self.source.name} -> {self.target.name}"


@dataclass(eq=False, repr=False)
class StateMachine(Element):
    """Represent a behavioral state machine of UML, or a protocol state machine of USE."""

    owner: Class
    protocol: bool = False
    """Whether a call's body determines the transition, as in USE, and there are no effects."""
    regions: list[Region] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)

    @property
    def is_flat(self) -> bool:
        """Whether it has a single region, and so no composite state."""
        return next(islice(self.iter_regions(), 1, None), None) is None

    def iter_regions(self) -> Iterator[Region]:
        """Yield every region, each before those nested in it."""
        pending = self.regions[::-1]
        while pending:
            region = pending.pop()
            yield region
            pending += [child for vertex in region.vertices for child in vertex.regions][::-1]

    def iter_vertices(self) -> Iterator[Vertex]:
        """Yield the vertices of all regions, in the order of `iter_regions`."""
        return (vertex for region in self.iter_regions() for vertex in region.vertices)

    def iter_triggers(self) -> Iterator[Trigger]:
        """Yield the triggers of all transitions."""
        return (trigger for transition in self.transitions for trigger in transition.triggers)

    def get_trigger_operations(self) -> dict[str, Operation]:
        """Return the operations that trigger it by name, which their overrides share."""
        operations = [trigger.operation for trigger in self.iter_triggers()]
        operations += [vertex.finish_operation for vertex in self.iter_vertices()]
        return {operation.name: operation for operation in operations if operation}

    def list_behaviors(self) -> list[Soil]:
        """Return its entry and exit behaviors and do-activities, and then its effects."""
        rows = [(vertex.entry, vertex.exit, vertex.activity) for vertex in self.iter_vertices()]
        effects = [transition.effect for transition in self.transitions]
        return list(filter(None, chain(*rows, effects)))

    def remove_trigger(self, transition: Transition, trigger: Trigger) -> None:
        """Remove `trigger`, and also `transition` if it has no other trigger."""
        transition.triggers.remove(trigger)
        if not transition.triggers:
            self.transitions.remove(transition)


@dataclass(eq=False, repr=False)
class ObjectSpecification(Element):
    """Specify an object that a model file declares."""

    cls: Class
    slots: dict[Attribute, Expression] = field(default_factory=dict)
    """Values that replace the initial ones, once all objects exist (see `NamedObject`)."""


@dataclass(eq=False)
class LinkSpecification:
    """Specify a link that a model file declares."""

    association: Association
    participants: tuple[ObjectSpecification, ...]
    """One object for each association end, in the order of the ends."""
    location: SourceLocation = UNKNOWN_LOCATION


@dataclass(eq=False)
class InstanceSpecification:
    """Specify the objects and links of an initial state."""

    origin: str
    """A description of its source, which `umlrl check` prints."""
    objects: list[ObjectSpecification] = field(default_factory=list)
    links: list[LinkSpecification] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Model(Element):
    """Hold all elements that were read, in declaration order."""

    classifiers: list[Class] = field(default_factory=list)
    enumerations: list[Enumeration] = field(default_factory=list)
    associations: list[Association] = field(default_factory=list)
    machines: list[StateMachine] = field(default_factory=list)
    """All state machines; each is also listed by the class that it belongs to."""
    instance: InstanceSpecification | None = None
    """The objects that the model's own files specify."""
    imported: set[Element] = field(default_factory=set)
    """Elements that are declared in another model."""
    files: list[str] = field(default_factory=list)
    """The paths of all input files."""
    confirmations: dict[tuple[AssumptionKind, str], SourceLocation] = field(default_factory=dict)
    """The kinds and elements that `assume` keys of the marks file confirm."""
    constraint_count: int = 0
    """The number of constraints that the model's own file declares, if it is a USE file."""

    @property
    def classes(self) -> list[Class]:
        """The classifiers that are not data types, signals or interfaces."""
        return [cls for cls in self.classifiers if cls.kind == "class"]

    def iter_features(self) -> Iterator[Attribute | Operation | Invariant]:
        """Yield the attributes, operations and invariants of each classifier."""
        for cls in self.classifiers:
            yield from cls.attributes
            yield from cls.operations
            yield from cls.invariants
