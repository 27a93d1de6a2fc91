"""Build an `ImportedModel` from the normalized nodes of a document."""

import re
from collections import Counter
from collections.abc import Iterator

from umlrl.frontend.readers.formats.xmi.associations import XmiAssociationBuilder
from umlrl.frontend.readers.formats.xmi.classifiers import (
    XmiTypeBuilder,
    check_class_hierarchy,
    is_class,
    is_diagram_artifact,
    is_enumeration,
)
from umlrl.frontend.readers.formats.xmi.constraints import XmiConstraintBuilder
from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.features import XmiFeatureBuilder
from umlrl.frontend.readers.formats.xmi.machines import XmiMachineBuilder
from umlrl.frontend.readers.formats.xmi.nodes import (
    IMPLIED_STATE_METACLASS,
    MACHINE_METACLASSES,
    PACKAGE_METACLASSES,
    TRANSITION_METACLASSES,
    XmiDocument,
    XmiNode,
    filter_metaclass,
    is_model_node,
    list_top_nodes,
)
from umlrl.frontend.readers.formats.xmi.summary import count_nodes
from umlrl.frontend.readers.formats.xmi.sysml import (
    get_documentation_stereotype,
    remove_documentation,
)
from umlrl.frontend.readers.formats.xmi.triggers import list_general_signals
from umlrl.frontend.readers.formats.xmi.values import get_constraint_text
from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Class, Operation, StateMachine

_GENERATED_MODEL_NAMES = (
    *("", "model", "rootmodel", "rootelement", "root", "data", "ea_model", "ea model"),
    *("uml model", "untitled", "untitledmodel", "logical view"),
)
_UNEXECUTED_METACLASSES = (
    *("Activity", "Interaction", "Collaboration", "UseCase"),
    *("Component", "Port", "Connector"),
)
_BEHAVIOR_METACLASSES = ("OpaqueBehavior", "FunctionBehavior", "Activity", *MACHINE_METACLASSES)
_LIBRARY_HREF = re.compile(r"(?i)profile|pathmap:|omg\.org")


def list_top_elements(document: XmiDocument) -> list[XmiNode]:
    """Return the top-level nodes of `document` that are not headers, extensions or stereotypes."""
    metaclasses = (*PACKAGE_METACLASSES, *MACHINE_METACLASSES, "Class", "InstanceSpecification")
    tops = (top for root in document.roots for top in list_top_nodes(root))
    return [top for top in tops if top.metaclass in metaclasses or top.tag == "packagedElement"]


def list_model_nodes(document: XmiDocument, diagnostics: Diagnostics) -> list[XmiNode]:
    """Return the model nodes of `document` in order, with those of its packages in other files."""
    nodes: dict[XmiNode, None] = {}
    stack = list_top_elements(document)[::-1]
    while stack:
        node = stack.pop()
        if node.tag == "packagedElement" and (href := node.attributes.get("href")) is not None:
            node = node.resolve_reference()
            if node.is_reference and node.metaclass != "Profile" and not _LIBRARY_HREF.search(href):
                uri = re.split(r"[#|]", href)[0]
                message = f"a part of the model is in `{uri}`, which is not here"
                hint = "Put that file beside the model."
                diagnostics.report_omission(node.location, message, hint)
        if node not in nodes and is_model_node(node):
            nodes[node] = None
            stack += reversed(node.children)
    return list(nodes)


class XmiModelBuilder:
    """Runs the builders of classes, associations, machines and constraints over `nodes`."""

    def __init__(
        self, document: XmiDocument, nodes: list[XmiNode], diagnostics: Diagnostics
    ) -> None:
        name = next((node.name for node in filter_metaclass(nodes, *PACKAGE_METACLASSES)), "")
        name = document.path.stem if name.lower() in _GENERATED_MODEL_NAMES else name
        self._model = ImportedModel(name, location=list_top_elements(document)[0].location)
        self._model.summary = count_nodes([node for node in nodes if node.document is document])
        self._context = XmiContext(self._model, diagnostics)
        self._documentation_counts = Counter(filter(None, map(get_documentation_stereotype, nodes)))
        self._nodes = remove_documentation(nodes)
        self._declared_nodes = [
            node
            for node in self._nodes
            if (is_class(node) and not is_diagram_artifact(node)) or is_enumeration(node)
        ]
        self._types = XmiTypeBuilder(self._context, self._declared_nodes)
        self._constraints = XmiConstraintBuilder(self._context)
        self._features = XmiFeatureBuilder(self._context, self._types, self._constraints)
        self._classes: list[tuple[XmiNode, Class]] = []

    def build_model(self) -> XmiContext:
        """Build the model, and return the context that holds it."""
        for node in self._iter_nodes(*PACKAGE_METACLASSES):
            self._context.copy_marks(node, self._model)
        self._add_classes_and_associations()
        # The classes from other files have behaviors and constraints too.
        nodes = dict.fromkeys(self._nodes)
        for node in [node for node, _ in self._classes if node not in nodes]:
            nodes |= dict.fromkeys(filter(is_model_node, node.walk(is_model_node)))
        self._nodes = list(nodes)
        self._add_behaviors()
        self._add_remaining_constraints()
        self._report_unexecuted_elements()
        self._context.report_unattached_marks(self._nodes)
        return self._context

    def _iter_nodes(self, *metaclasses: str) -> Iterator[XmiNode]:
        return filter_metaclass(self._nodes, *metaclasses)

    def _add_classes_and_associations(self) -> None:
        associations = XmiAssociationBuilder(self._features)
        for node in self._declared_nodes:
            self._types.get_type(node)
        for node in self._iter_nodes("DataType", "Interface", "Signal"):
            if node.get_children("ownedAttribute", "ownedOperation"):
                self._types.get_type(node)
        self._complete_pending_classes()
        for node in self._iter_nodes("Association", "AssociationClass"):
            associations.add_association(node)
        self._complete_pending_classes()
        # An end may refer to a class in another file, which extends the list during this loop.
        for node, cls in self._classes:
            for end in node.get_children("ownedAttribute"):
                associations.add_owned_end(end, cls)
            self._complete_pending_classes()
        check_class_hierarchy(self._model.classifiers)
        associations.finish_ends()

    def _complete_pending_classes(self) -> None:
        while self._context.pending_classes:
            self._classes.append(self._context.pending_classes.popleft())
            self._features.add_features(*self._classes[-1])

    def _add_behaviors(self) -> None:
        context, methods = self._context, set()
        for node in self._iter_nodes(*_BEHAVIOR_METACLASSES):
            for element in map(context.elements.get, node.get_elements("specification")):
                if isinstance(element, Operation):
                    self._features.set_method(node, element)
                    methods.add(node)
        for node in self._iter_nodes("State", *TRANSITION_METACLASSES):
            rules = node.get_elements("guard", "preCondition", "postCondition", "stateInvariant")
            context.assigned_constraints.update(rules)
        for signal in self._iter_nodes("Signal"):
            for general in list_general_signals(signal):
                context.subsignals.setdefault(general, []).append(signal)
        states = self._iter_nodes("State", IMPLIED_STATE_METACLASS)
        roles = ("submachine", "doActivity")
        nested = {node for state in states for node in state.get_elements(*roles)}
        for node in self._iter_nodes(*MACHINE_METACLASSES):
            owner = node.get_element("context") or node.parent
            is_main = owner and node in owner.get_elements("classifierBehavior")
            if node not in methods and (is_main or node not in nested):
                self._add_machine(node, context.elements.get(owner) if owner else None)

    def _add_machine(self, node: XmiNode, declared_owner: Element | None) -> None:
        context, model, location = self._context, self._model, node.location
        if not isinstance(owner := declared_owner, Class):
            owner = Class(context.claim_name(node.name or "StateMachine", model), location=location)
        name = context.claim_node_name(node, owner, "StateMachine")
        machine = StateMachine(name, owner, node.metaclass != "StateMachine", location=location)
        XmiMachineBuilder(context, machine).add_contents(node)
        if not machine.regions:
            context.diagnostics.add_note(location, f"the state machine `{machine}` is empty")
            return
        if owner is not declared_owner:
            model.ownerless_machines.add(machine)
            model.classifiers.append(owner)
        context.elements[node] = machine
        owner.machines.append(machine)
        model.machines.append(machine)

    def _add_remaining_constraints(self) -> None:
        context = self._context
        context.assigned_constraints |= context.ambiguous_constraints
        context.assigned_constraints.update(filter(_is_guard_copy, self._iter_nodes("Constraint")))
        owners = {*PACKAGE_METACLASSES, *MACHINE_METACLASSES, *TRANSITION_METACLASSES}
        owners |= {"State", "Region"}
        for node in self._nodes:
            if node.metaclass in owners or node in context.elements:
                for rule in node.get_elements("ownedRule"):
                    self._constraints.add_constraint(rule, node)
            elif node.metaclass == "Constraint" and node.tag in ("packagedElement", "ownedMember"):
                self._constraints.add_constraint(node, node.parent)
            elif node.metaclass == "Comment":
                self._constraints.check_comment(node)

    def _report_unexecuted_elements(self) -> None:
        behavior_tags = ("effect", "entry", "exit", "doActivity")
        counts = Counter(
            node.metaclass
            for node in self._iter_nodes(*_UNEXECUTED_METACLASSES)
            if node not in self._context.elements and node.tag not in behavior_tags
        )
        if counts := counts + self._documentation_counts:
            listing = ", ".join(f"{name} ({count})" for name, count in counts.items())
            message = f"only classes, objects and state machines are run; left out: {listing}"
            self._context.diagnostics.add_note(self._model.location, message)


def _is_guard_copy(constraint: XmiNode) -> bool:
    """Return whether `constraint` repeats the guard of a transition, as Modelio's rules do."""
    if (raw_text := get_constraint_text(constraint)) is None:
        return False
    guards = (node.get_element("guard") for node in constraint.get_elements("constrainedElement"))
    return any(guard and guard.text == raw_text.text for guard in map(get_constraint_text, guards))
