"""Load a workflow domain model, and evaluate its OCL queries on single nodes, with caching."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from umlrl.frontend.readers.loader import read_model
from umlrl.interpreter.expressions import bind_arguments
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Object, Record, Value, get_defined_items, make_collection
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.model.metamodel import Attribute, Class, Invariant, Model, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.types import STRING, TupleType
from umlrl.workflows.bpmn import NODE_CLASSES, NodeFields, XmlElement, get_local_name, read_fields

# A wheel has the models inside the package, and a checkout has them beside it.
DEFAULT_DOMAIN_PATH = next(
    directory / "factory.use"
    for directory in (
        Path(__file__).parent / "models",
        Path(__file__).parents[2] / "models/workflows",
    )
    if directory.is_dir()
)

type FieldUpdates = tuple[tuple[str, str | None], ...]
"""The names and new values of fields of an element. None removes a field."""

_FIELD_TYPE = TupleType((("name", STRING), ("value", STRING)))
_ASSOCIATIONS = "PartOf", "Source", "Target", "Reads", "Writes"


class DomainObjects:
    """An object graph of a domain model with one `Workflow` object, and its interpreter."""

    def __init__(self, domain: WorkflowDomain, excluded: Iterable[str] = ()) -> None:
        self.domain = domain
        self.graph = ObjectGraph(domain.model)
        self.interpreter = Interpreter(self.graph)
        self._get_operations = cache(Class.get_all_operations)
        self.workflow = self.create_object(
            "Workflow", {"unwanted": make_collection("Set", excluded)}
        )

    def create_object(self, base_class: str, values: Mapping[str, Value]) -> Object:
        """Create an object of the domain's subclass of `base_class`. Initializers see `values`."""
        cls = self.domain.classes[base_class]
        obj = self.graph.add_object(self.graph.generate_name(cls), cls)
        for attribute in self.domain.attributes[base_class]:
            if attribute.name in values or not attribute.initial:
                obj.values[attribute] = values.get(attribute.name)
            else:
                obj.values[attribute] = self._evaluate_ocl(
                    attribute, attribute.initial, {"self": obj}
                )
        return obj

    def add_link(self, association: str, *participants: Object) -> None:
        """Link `participants` by the association named `association`."""
        self.graph.add_link(self.domain.associations[association], participants)

    def call_query(self, obj: Object, name: str, *arguments: Value) -> Any:
        """Return the value of the OCL query `name` on `obj`, or raise InvalidModel without one."""
        query = self._get_operations(obj.cls).get(name)
        if not (query and isinstance(query.body, Ocl) and len(query.parameters) == len(arguments)):
            message = f"`{obj.cls}::{name}` must be a query in OCL, as it is in workflow.use"
            raise InvalidModel.from_message(obj.cls.location, message)
        return self._evaluate_ocl(query, query.body, bind_arguments(query, obj, list(arguments)))

    def is_satisfied(self, rule: Invariant, obj: Object) -> bool:
        """Return whether `obj` satisfies the invariant `rule`."""
        if len(rule.variables) > 1 or rule.existential:
            return self.interpreter.is_satisfied(rule)
        variables: dict[str, Value] = dict.fromkeys(("self", *rule.variables), obj)
        return bool(self._evaluate_ocl(rule, rule.condition, variables))

    def _evaluate_ocl(
        self, feature: Attribute | Operation | Invariant, text: Ocl, variables: dict[str, Value]
    ) -> Value:
        evaluate = partial(self.interpreter.expressions.run_feature, feature, text, variables)
        return self.interpreter.run_atomically(evaluate)


@dataclass(eq=False)
class NodeSemantics:
    """The semantic description of a node: the results of the queries of `workflow.use` on it.

    Nodes with the same tag and fields share one instance.
    """

    catalog: DomainObjects = field(repr=False)
    kind: str
    fields: NodeFields = field(repr=False)
    obj: Object = field(repr=False)

    def __post_init__(self) -> None:
        self._call_query = cache(partial(self.catalog.call_query, self.obj))
        self.get_similarity = cache(self._compute_similarity)

    @property
    def base_class(self) -> str:
        """The name of the node's class in `workflow.use`."""
        return NODE_CLASSES[self.kind]

    @cached_property
    def label(self) -> str:
        """The name in the list of changes. Tasks with equal labels are the same task."""
        return " ".join(str(self._call_query("label") or self.kind).split())

    @cached_property
    def purpose(self) -> str | None:
        """The production step that the task performs; None for auxiliary tasks and other nodes."""
        return self._call_query("purpose") if self.base_class == "Task" else None

    @cached_property
    def skill(self) -> str:
        """The key under which the operand library keeps only the first task."""
        return str(self._call_query("skill"))

    @cached_property
    def is_auxiliary(self) -> bool:
        """Whether it is a task without a purpose, such as a transport, which edits may delete."""
        return self.base_class == "Task" and self.purpose is None

    @cached_property
    def changes_product(self) -> bool:
        """Whether it is a production step that modifies the product."""
        return self.purpose is not None and bool(self._call_query("shapes"))

    @cached_property
    def resources(self) -> frozenset[str]:
        """The names that the task uses, and that an adaptation may exclude."""
        return frozenset(
            get_defined_items(self._call_query("uses")) if self.base_class == "Task" else ()
        )

    @cached_property
    def required_states(self) -> dict[str, str | None]:
        """Maps each item that the node handles to its required input state, or to None for any."""
        items = get_defined_items(self._call_query("items"))
        return {item: self._call_query("needs", item) for item in items}

    def get_output_state(self, item: str, input_state: str) -> str | None:
        """Return the state of `item` after the node, or None if it rejects `input_state`."""
        output_state: str | None = self._call_query("leaves", item, input_state)
        return output_state

    def _compute_similarity(self, other: NodeSemantics) -> float:
        """Return the local similarity to `other`, from 0 to 1."""
        if other.base_class != self.base_class:
            return 0.0
        return _clamp_similarity(self._call_query("similarity", other.obj))

    def is_equivalent_to(self, other: NodeSemantics) -> bool:
        """Return whether `other` has the same label, purpose, resources and required states."""
        get_key = attrgetter("label", "purpose", "resources", "required_states")
        return bool(get_key(self) == get_key(other))

    def list_variants(self, known_tasks: Iterable[NodeSemantics]) -> list[FieldUpdates]:
        """Return the field updates for each variant of this task that `known_tasks` imply."""
        tasks = make_collection("Set", (task.obj for task in known_tasks))
        variants = self.catalog.call_query(self.obj, "variants", tasks)
        return list(map(_convert_updates, get_defined_items(variants)))

    def get_substitution_updates(self, old: NodeSemantics) -> FieldUpdates | None:
        """Return the field updates with which this task replaces `old`, or None if it cannot."""
        fields = self._call_query("standingFor", old.obj)
        return None if fields is None else _convert_updates(fields)


class WorkflowDomain:
    """A UML/OCL model that imports `workflow.use`; by default `factory.use`."""

    def __init__(self, path: Path | None = None) -> None:
        diagnostics = Diagnostics()
        model = read_model(path or DEFAULT_DOMAIN_PATH, diagnostics)
        diagnostics.raise_errors()
        assert model is not None
        self.model, classes = model, _index_classes(model)
        bases = "Workflow", "Data", "Flow", *dict.fromkeys(NODE_CLASSES.values())
        self.associations = {
            end.association.name: end.association for cls in classes.values() for end in cls.roles
        }
        for name in (*bases, *_ASSOCIATIONS):
            if name not in classes and name not in self.associations:
                message = f"this model is not a workflow domain: it has no `{name}`"
                hint = 'Begin it with: import * from "workflow.use"'
                raise InvalidModel.from_message(SourceLocation(model.location.file), message, hint)
        self.classes = {name: _find_leaf_class(classes[name], classes.values()) for name in bases}
        self.attributes = {
            name: [*filter(_is_stored, owner.attributes) for owner in cls.get_linearization()]
            for name, cls in self.classes.items()
        }
        rules = [rule for cls in classes.values() for rule in cls.invariants]
        rules.sort(key=lambda rule: (-len(rule.owner.get_linearization()), rule.location.line))
        self.rules = [rule for rule in rules if "Structure" not in rule.marks]
        """The invariants that are not structural, those of the most specific classes first."""
        self.structure_rules = sorted(set(rules) - set(self.rules), key=_get_declaration_order)
        self._catalog = DomainObjects(self)
        self._call_query = cache(partial(self._catalog.call_query, self._catalog.workflow))
        self.get_semantics = cache(self._create_semantics)
        self.find_violated_rule = cache(self._find_violated_rule)

    def get_element_semantics(self, element: XmlElement) -> NodeSemantics:
        """Return the shared semantic description of the BPMN node `element`."""
        return self.get_semantics(get_local_name(element), read_fields(element))

    def _create_semantics(self, kind: str, fields: NodeFields) -> NodeSemantics:
        records = make_collection("Sequence", (Record(_FIELD_TYPE, pair) for pair in fields))
        obj = self._catalog.create_object(NODE_CLASSES[kind], {"kind": kind, "fields": records})
        self._catalog.add_link("PartOf", self._catalog.workflow, obj)
        return NodeSemantics(self._catalog, kind, fields, obj)

    def _find_violated_rule(
        self, node: NodeSemantics, excluded: frozenset[str]
    ) -> Invariant | None:
        """Return the first rule that `node` violates in isolation, without flows and data."""
        workflow, classes = self._catalog.workflow, node.obj.cls.get_linearization()
        attribute = workflow.cls.get_all_attributes()["unwanted"]
        workflow.values[attribute] = make_collection("Set", excluded)
        for rule in self.rules:
            is_local = rule.owner in classes and len(rule.variables) < 2 and not rule.existential
            if is_local and not self._catalog.is_satisfied(rule, node.obj):
                return rule
        return None

    def is_acceptable_state(self, item: str, actual: str, expected: str) -> bool:
        """Return whether `item` may end in `actual` where the original workflow had `expected`."""
        return bool(self._call_query("serves", item, actual, expected))

    def get_state_similarity(self, item: str, state: str, other: str) -> float:
        """Return the local similarity of two states of `item`, from 0 to 1."""
        return _clamp_similarity(self._call_query("likeness", item, state, other))


def describe_rule(rule: Invariant) -> str:
    """Return the name of `rule`, followed by the `says` texts of its marks."""
    messages = (mark.values["says"].text for mark in rule.marks.values() if "says" in mark.values)
    return " ".join([f"`{rule}`", *(f"({message})" for message in messages)])


def _is_stored(attribute: Attribute) -> bool:
    return not attribute.derivation


def _get_declaration_order(rule: Invariant) -> tuple[int, int]:
    """Sort the rules of `workflow.use` before a domain's, and each file's by line."""
    return rule.location.file != rule.owner.get_linearization()[0].location.file, rule.location.line


def _index_classes(model: Model) -> dict[str, Class]:
    return {
        ancestor.name: ancestor for cls in model.classes for ancestor in cls.get_linearization()
    }


def _find_leaf_class(base: Class, classes: Iterable[Class]) -> Class:
    subclasses = [cls for cls in classes if base in cls.get_linearization()]
    leaves = [cls for cls in subclasses if not any(cls in other.parents for other in subclasses)]
    if len(leaves) > 1:
        message = f"a domain has one kind of {base}, but this has `{leaves[0]}` and `{leaves[1]}`"
        raise InvalidModel.from_message(leaves[1].location, message)
    return leaves[0]


def _convert_updates(fields: Value) -> FieldUpdates:
    return tuple((record["name"], record["value"]) for record in get_defined_items(fields))


def _clamp_similarity(value: Value) -> float:
    return min(max(round(float(value or 0), 9), 0.0), 1.0)
