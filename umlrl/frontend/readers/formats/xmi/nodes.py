"""Represent XMI elements uniformly, however a tool writes their values and references."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.elements import Mark

PACKAGE_METACLASSES = ("Model", "Package", "Profile")
CLASS_METACLASSES = ("Class", "AssociationClass")
MACHINE_METACLASSES = ("StateMachine", "ProtocolStateMachine")
TRANSITION_METACLASSES = ("Transition", "ProtocolTransition")
IMPLIED_STATE_METACLASS = "SubmachineState"
"""The metaclass of a state that the file only implies, and that its summary does not count."""
NON_MODEL_TAGS = ("Extension", "XMI.extension", "XMI.extensions", "eAnnotations", "Documentation")
NAMESPACE_ATTRIBUTE = "xmi.namespace"
"""The attribute in which the nodes near the root keep their XML namespace."""

_NON_MODEL_METACLASSES = ("Profile", "StereotypeApplication")


@dataclass(eq=False)
class XmiDocument:
    """A file, or the members of an archive that together hold one model."""

    path: Path
    resolve_href: Callable[[XmiDocument, str], XmiNode | None]
    roots: list[XmiNode] = field(default_factory=list)
    nodes_by_id: dict[str, XmiNode] = field(default_factory=dict)


@dataclass(eq=False)
class NodeAnnotations:
    """The stereotypes, tagged values and comments of an element, wherever its file keeps them."""

    stereotypes: list[tuple[Mark, str]] = field(default_factory=list)
    """Each stereotype with the XML namespace of its profile, which may be empty."""
    tagged_values: dict[str, str] = field(default_factory=dict)
    comments: list[tuple[str, SourceLocation]] = field(default_factory=list)


NO_ANNOTATIONS = NodeAnnotations()
"""Shared by all nodes without annotations, to save memory. It is never modified."""


@dataclass(eq=False, repr=False, slots=True)
class XmiNode:
    """An XML element, whose `tag` is the property of its parent that holds it.

    Names are local. XMI's own attributes are `xmi.id`, `xmi.idref` and so on, in every version.
    """

    tag: str
    metaclass: str
    attributes: dict[str, str]
    document: XmiDocument
    line: int
    text: str = ""
    parent: XmiNode | None = None
    children: list[XmiNode] = field(default_factory=list)
    annotations: NodeAnnotations = NO_ANNOTATIONS

    @property
    def location(self) -> SourceLocation:
        """The file and line of the element."""
        return SourceLocation(str(self.document.path), self.line)

    @property
    def name(self) -> str:
        """The element's name, with whitespace normalized."""
        return " ".join(self.get_value("name").split())

    @property
    def is_reference(self) -> bool:
        """Whether it only points at an element. A dangling reference represents its target."""
        return "xmi.idref" in self.attributes or "href" in self.attributes

    def edit_annotations(self) -> NodeAnnotations:
        """Return the node's own annotations, which may be modified."""
        if self.annotations is NO_ANNOTATIONS:
            self.annotations = NodeAnnotations()
        return self.annotations

    def add_stereotype(self, mark: Mark, profile: str = "") -> None:
        """Record that `mark`, of the profile with the XML namespace `profile`, is applied."""
        self.edit_annotations().stereotypes.append((mark, profile))

    def add_comment(self, text: str, origin: XmiNode) -> None:
        """Record the comment `text`, at the location of `origin`."""
        self.edit_annotations().comments.append((text, origin.location))

    def add_child(
        self, tag: str, metaclass: str = "", origin: XmiNode | None = None, /, **attributes: str
    ) -> XmiNode:
        """Add and return a new child, at the line of `origin` or else of this node."""
        line = (origin or self).line
        return self.adopt_child(XmiNode(tag, metaclass, attributes, self.document, line))

    def adopt_child(self, child: XmiNode) -> XmiNode:
        """Append and return `child`. The caller removes it from its previous parent."""
        child.parent = self
        self.children.append(child)
        return child

    def add_reference(self, tag: str, target: XmiNode) -> None:
        """Add a child that refers to `target`, a node of any document."""
        key = f"@{id(target)}"
        self.document.nodes_by_id[key] = target
        self.add_child(tag, target.metaclass, **{"xmi.idref": key})

    def remove_children(self, *tags: str) -> None:
        """Remove the children that have one of `tags`."""
        self.children = [child for child in self.children if child.tag not in tags]

    def get_children(self, *tags: str) -> list[XmiNode]:
        """Return the children that have one of `tags`, without resolving references."""
        return [child for child in self.children if child.tag in tags]

    def get_values(self, name: str) -> list[str]:
        """Return the values of the property `name`, from an XML attribute or from children."""
        if name in self.attributes:
            return [self.attributes[name]]
        return [child.attributes.get("xmi.value", child.text) for child in self.get_children(name)]

    def get_value(self, name: str, default: str = "") -> str:
        """Return the first value of the property `name`, or `default`."""
        if name in self.attributes:
            return self.attributes[name]
        values = self.children and self.get_values(name)
        return values[0] if values else default

    def get_flag(self, name: str, default: bool = False) -> bool:
        """Return the value of the Boolean property `name`, or `default`."""
        return self.get_value(name, str(default)).strip().lower() in ("true", "1")

    def get_elements(self, *names: str) -> list[XmiNode]:
        """Return the distinct nodes that the properties `names` own or refer to."""
        nodes = [child.resolve_reference() for child in self.children if child.tag in names]
        if not self.attributes.keys().isdisjoint(names):
            nodes[:0] = [node for name in names for node in self._resolve_id_list(name)]
        return list(dict.fromkeys(nodes)) if len(nodes) > 1 else nodes

    def get_element(self, *names: str) -> XmiNode | None:
        """Return the first node that the properties `names` own or refer to, or None."""
        nodes = self.get_elements(*names)
        return nodes[0] if nodes else None

    def resolve_reference(self) -> XmiNode:
        """Return the target of a reference, or this node if it is no reference or is dangling."""
        if "href" in self.attributes:
            return self.document.resolve_href(self.document, self.attributes["href"]) or self
        if "xmi.idref" in self.attributes:
            return self.document.nodes_by_id.get(self.attributes["xmi.idref"], self)
        return self

    def iter_ancestors(self) -> Iterator[XmiNode]:
        """Yield this node, and then each of its ancestors up to the root."""
        node: XmiNode | None = self
        while node is not None:
            yield node
            node = node.parent

    def walk(self, can_descend: Callable[[XmiNode], bool] = lambda _: True) -> Iterator[XmiNode]:
        """Yield this subtree in document order. `can_descend` selects whose children to visit."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            if can_descend(node):
                stack += reversed(node.children)

    def _resolve_id_list(self, name: str) -> Iterator[XmiNode]:
        id_list, nodes_by_id = self.attributes.get(name, ""), self.document.nodes_by_id
        # Some tools' ids contain spaces, so the whole value is tried first.
        for key in [id_list] if id_list in nodes_by_id else id_list.split():
            if key in nodes_by_id:
                yield nodes_by_id[key]
            elif not key.startswith("uml:"):
                attributes = {"href" if "#" in key else "xmi.idref": key}
                yield XmiNode(name, "", attributes, self.document, self.line).resolve_reference()


def is_model_node(node: XmiNode) -> bool:
    """Return whether `node` is model content, and not an extension, a profile or a reference."""
    is_excluded = node.tag in NON_MODEL_TAGS or node.metaclass in _NON_MODEL_METACLASSES
    return not (is_excluded or node.is_reference)


def list_top_nodes(root: XmiNode) -> list[XmiNode]:
    """Return the children of `root` if it is an `XMI` wrapper, or else `root` itself."""
    return root.children if root.tag == "XMI" else [root]


def filter_metaclass(nodes: Iterable[XmiNode], *metaclasses: str) -> Iterator[XmiNode]:
    """Yield those of `nodes` that have one of `metaclasses`."""
    return (node for node in nodes if node.metaclass in metaclasses)
