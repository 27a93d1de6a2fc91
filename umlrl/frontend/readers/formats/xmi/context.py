"""Hold the state that all builders share while they build one model from XMI nodes."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from umlrl.frontend.readers.formats.xmi.nodes import NO_ANNOTATIONS, NodeAnnotations, XmiNode
from umlrl.frontend.readers.imported_model import ImportedModel, UnresolvedElement
from umlrl.frontend.readers.notations.annotations import (
    ARGUMENTS_TAG,
    expand_arguments_tag,
    find_marks_in_comment,
)
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.marks import MARK_KINDS, MarkKind
from umlrl.ir.model.metamodel import Class, Operation, StateMachine
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Text


@dataclass(eq=False)
class XmiContext:
    """The model under construction, and its relation to the nodes."""

    model: ImportedModel
    diagnostics: Diagnostics
    elements: dict[XmiNode, Element] = field(default_factory=dict)
    """The model element of each node that has one."""
    pending_classes: deque[tuple[XmiNode, Class]] = field(default_factory=deque)
    """The classifiers whose features are not built yet."""
    assigned_constraints: set[XmiNode] = field(default_factory=set)
    """The constraints that already have a role, and so are not invariants."""
    ambiguous_constraints: set[XmiNode] = field(default_factory=set)
    """The constraints that may be guards or state invariants, depending on the marks file."""
    subsignals: dict[XmiNode, list[XmiNode]] = field(default_factory=dict)
    """The signals that directly specialize each signal."""
    _namespaces: dict[Element, Namespace] = field(default_factory=lambda: defaultdict(Namespace))
    _marked_nodes: set[XmiNode] = field(default_factory=set)

    def claim_name(self, name: str, owner: Element) -> str:
        """Return `name`, with a number if another element of `owner` already has it."""
        return self._namespaces[owner].claim_name(name)

    def claim_node_name(self, node: XmiNode, owner: Element, default: str) -> str:
        """Claim the name of `node`, or `default` if it has none, and report a renaming."""
        name = self.claim_name(node.name or default, owner)
        if node.name not in ("", name):
            message = f"another element is named `{node.name}`, so this one is `{name}`"
            self.diagnostics.add_note(node.location, message)
        return name

    def register_element(self, node: XmiNode, element: Element) -> None:
        """Record that `element` represents `node`, and copy the node's location and marks."""
        self.elements[node], element.location = element, node.location
        self.copy_marks(node, element)

    def add_unresolved(
        self, container: Class | StateMachine, label: str, location: SourceLocation, message: str
    ) -> UnresolvedElement:
        """Add and return an unresolved element, which by default is omitted with `message`."""
        element = UnresolvedElement(container, label, location, message)
        self.model.unresolved_elements.append(element)
        return element

    def copy_marks(self, node: XmiNode, element: Element) -> None:
        """Add to `element` the marks that `node` has as stereotypes and in comments."""
        if node.annotations is NO_ANNOTATIONS:
            return
        self._marked_nodes.add(node)
        marks = [*_iter_stereotype_marks(node.annotations, element)]
        for comment, location in node.annotations.comments:
            marks += find_marks_in_comment(comment, location, self.diagnostics)
        for mark in marks:
            element.marks.setdefault(mark.name, mark).values.update(mark.values)

    def report_unattached_marks(self, nodes: list[XmiNode]) -> None:
        """Report the marks on those `nodes` that cannot have any, such as states."""
        for node in nodes:
            if node.annotations is NO_ANNOTATIONS or node in self._marked_nodes:
                continue
            self.copy_marks(node, placeholder := Element(node.name))
            subject = (node.metaclass or node.tag) + (node.name and f", `{node.name}`")
            for name, mark in placeholder.marks.items():
                if kind := MARK_KINDS.get(name):
                    message = f"@{name} has no effect on this {subject}"
                    self.diagnostics.report_omission(mark.location, message, kind.target_hint)
                else:
                    self.model.unattached_marks.append(mark)


def _iter_stereotype_marks(annotations: NodeAnnotations, element: Element) -> Iterator[Mark]:
    for stereotype, profile in annotations.stereotypes:
        kind, is_foreign = MARK_KINDS.get(stereotype.name), "umlrl" not in profile.lower()
        # Another profile may define an «Event» for classes or a «Task» for operations.
        if kind and is_foreign and not isinstance(element, kind.targets):
            continue
        values = {key: text for key, text in stereotype.values.items() if text.text.strip()}
        for key in _list_mark_keys(kind, element) if kind else ():
            if (value := annotations.tagged_values.get(key, "")).strip():
                values.setdefault(key, Text(value, stereotype.location))
        mark = Mark(stereotype.name, values, stereotype.location, is_foreign=is_foreign)
        expand_arguments_tag(mark)
        yield mark


def _list_mark_keys(kind: MarkKind, element: Element) -> Iterable[str]:
    parameters = element.parameters if isinstance(element, Operation) else []
    return [ARGUMENTS_TAG, *map(str, parameters)] if kind.keys is None else kind.keys
