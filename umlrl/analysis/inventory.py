"""The lowered routines of every class that can have objects, before pools and encodings apply."""

from dataclasses import dataclass

from umlrl.analysis.marks import has_input_or_output
from umlrl.interpreter.graph import ObjectGraph
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.machines.completions import find_dispatch_procedure
from umlrl.ir.lowering.machines.reactions import lower_creation
from umlrl.ir.lowering.machines.ticks import lower_tick
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.trees import Node

OMITTED_MARK = "«omitted»"
"""The internal mark of an operation that is omitted from the MDP."""

WRITE_STATEMENTS = (
    *(soil.SetAttribute, soil.Unknown, soil.SetRole),
    *(soil.Insert, soil.Delete, soil.New, soil.Destroy),
)


@dataclass(frozen=True)
class LoweredRoutine:
    """An operation of `cls` or, if `operation` is None, a spontaneous step of its machines."""

    cls: Class
    operation: Operation | None
    guards: tuple[soil.Require, ...]
    effect: soil.Statement

    @property
    def trees(self) -> tuple[Node, ...]:
        """The guards and the effect."""
        return (*self.guards, self.effect)


def is_callable(operation: Operation) -> bool:
    """Return whether `operation` is neither a query nor omitted."""
    return not operation.is_query and OMITTED_MARK not in operation.marks


def lower_routines(cls: Class) -> list[LoweredRoutine]:
    """Lower everything that can run on an object of `cls`. Errors are not reported here."""
    effects = filter(None, [lower_creation(cls), lower_tick(cls)])
    routines = [LoweredRoutine(cls, None, (), effect) for effect in effects]
    for operation in filter(is_callable, cls.get_all_operations().values()):
        call = lower_call(cls, operation, Diagnostics())
        routines.append(LoweredRoutine(cls, operation, call.guards, call.effect))
    # State machines dispatch completion events in procedures that the class does not declare.
    visited = set(cls.get_all_operations())
    for routine in routines if cls.get_all_machines() else ():
        for node in routine.effect.walk():
            if isinstance(node, soil.Invocation) and (name := node.operation.name) not in visited:
                visited.add(name)
                if procedure := find_dispatch_procedure(cls, name):
                    routines.append(LoweredRoutine(cls, None, (), procedure[1]))
    return routines


class RoutineInventory:
    """The routines of the classes that `graph` has objects of, or that `new` can instantiate."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        self.routines: list[LoweredRoutine] = []
        self.nodes: list[Node] = []
        """Every node of the routines' effects."""
        classes = list(dict.fromkeys(obj.cls for obj in graph.objects))
        for cls in classes:
            routines = lower_routines(cls)
            nodes = [node for routine in routines for node in routine.effect.walk()]
            created = dict.fromkeys(node.cls for node in nodes if isinstance(node, soil.New))
            classes += [new_class for new_class in created if new_class not in classes]
            self.routines += routines
            self.nodes += nodes
        self.random_attributes = {node.attribute for node in self.select_nodes(soil.Unknown)}
        """The attributes that postconditions constrain without determining, so are sampled."""
        assigned = {node.attribute for node in self.select_nodes(soil.SetAttribute)}
        self.written_attributes = self.random_attributes | assigned

    def select_nodes[N: Node](self, node_class: type[N]) -> list[N]:
        """List the `nodes` that are instances of `node_class`."""
        return [node for node in self.nodes if isinstance(node, node_class)]

    @property
    def is_static(self) -> bool:
        """Whether no routine changes the state, and the model has no input and no output."""
        has_effect = any(isinstance(node, WRITE_STATEMENTS) for node in self.nodes)
        return not has_effect and not has_input_or_output(self.graph.model)
