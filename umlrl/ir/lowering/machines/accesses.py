"""Compute the features that guards read and behaviors write, including through calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from umlrl.ir.lowering.dispatch import get_implementations, get_triggered_machines
from umlrl.ir.lowering.machines.topology import get_states
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Operation, Region, StateMachine
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.trees import Node

type AccessedFeature = Attribute | None
"""None stands for all links and for the set of existing objects."""


def collect_reads(expressions: Iterable[Node]) -> dict[AccessedFeature, None]:
    """Return the stored features that `expressions` read, in a deterministic order."""
    features: dict[AccessedFeature, None] = {}
    for tree in find_reachable(expressions, _get_definitions):
        for node in tree.walk():
            match node:
                case ocl.AttributeRead(attribute=attribute) if not attribute.derivation:
                    features[attribute] = None
                case ocl.InState(state=state):
                    features[state.region.variable] = None
                case ocl.Navigation() | ocl.AllInstances() | ocl.NamedObject():
                    features[None] = None
    return features


def is_read_during_transition(region: Region) -> bool:
    """Return whether an effect or a choice can observe that `region` is between two states."""
    return bool(get_states(region)) and region.variable in _collect_transition_reads(region.machine)


@memoize_on_element
def _collect_transition_reads(machine: StateMachine) -> dict[AccessedFeature, None]:
    trees: list[Node] = []
    for transition in machine.transitions:
        if transition.effect:
            trees.append(transition.effect.statement)
        if transition.guard and transition.source.kind == "choice":
            trees.append(transition.guard.expression)
    return collect_reads(trees)


def _get_definitions(tree: Node) -> Iterator[Node]:
    for node in tree.walk():
        match node:
            case ocl.QueryCall(operation=query):
                overrides = sorted(get_implementations(query), key=str)
                bodies = (override.body for override in overrides)
                yield from (body.expression for body in bodies if isinstance(body, Ocl))
            case (
                ocl.AttributeRead(attribute=Attribute(derivation=Ocl() as body))
                | ocl.Navigation(far=AssociationEnd(derivation=Ocl() as body))
            ):
                yield body.expression


class FeatureWrites:
    """The features that some code may write, each with the features that its new value reads."""

    def __init__(self) -> None:
        self.sources: dict[AccessedFeature, dict[AccessedFeature, None]] = defaultdict(dict)
        self._visited: set[Operation | StateMachine] = set()

    def add_statement(self, statement: Node, conditions: tuple[Node, ...] = ()) -> None:
        """Add the writes of `statement`, which is control dependent on `conditions`."""
        if isinstance(statement, soil.Block):
            for inner in statement.statements:
                self.add_statement(inner, conditions)
                # A local variable can carry its value to any later statement.
                conditions += (inner.value,) if isinstance(inner, soil.Assign) else ()
            return
        children = list(statement.iter_children())
        operands = [child for child in children if isinstance(child, ocl.Expression)]
        conditions += tuple(operands)
        if isinstance(statement, soil.SetAttribute):
            self.sources[statement.attribute] |= collect_reads(conditions)
        elif isinstance(statement, soil.Insert | soil.Delete | soil.Destroy | soil.SetRole):
            self.sources[None] |= collect_reads(conditions)
        for operand in operands:
            if isinstance(operand, soil.Invocation):
                self.add_operation(operand.operation, conditions)
            elif isinstance(operand, soil.New):
                self.sources[None] |= collect_reads(conditions)
        for child in children:
            if isinstance(child, soil.Statement):
                self.add_statement(child, conditions)

    def add_operation(self, operation: Operation, conditions: tuple[Node, ...] = ()) -> None:
        """Add the writes of all implementations of `operation` and of the machines they trigger."""
        for override in sorted(get_implementations(operation) - self._visited, key=str):
            self._visited.add(override)
            if isinstance(override.body, Soil):
                self.add_statement(override.body.statement, conditions)
            elif not override.is_query:
                effects = [post.condition.expression for post in override.postconditions]
                written = collect_reads(effects)
                if "Modifies" in override.marks:
                    written |= dict.fromkeys(override.owner.get_all_attributes().values())
                for feature in written:
                    self.sources[feature] |= collect_reads([*conditions, *effects])
            for machine in sorted(get_triggered_machines(override), key=str):
                self.add_machine(machine)

    def add_machine(self, machine: StateMachine) -> None:
        """Add the writes of every possible step of `machine`."""
        if machine not in self._visited:
            self._visited.add(machine)
            for region in filter(get_states, machine.iter_regions()):
                self.sources[region.variable] |= {}
            for behavior in machine.list_behaviors():
                self.add_statement(behavior.statement)

    def find_written_dependencies(self, conditions: Iterable[Node]) -> list[AccessedFeature]:
        """Return the written features on which `conditions` depend, directly or transitively."""
        reads = collect_reads(conditions)
        features = find_reachable(reads, lambda feature: self.sources.get(feature, ()))
        return [feature for feature in features if feature in self.sources]
