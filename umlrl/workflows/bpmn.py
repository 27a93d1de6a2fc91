"""Read and write a BPMN 2.0 file with one process, and locate the fields of its nodes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from lxml import etree

from umlrl.frontend.readers.formats.xmi.parsing import parse_xml_tree
from umlrl.ir.diagnostics import InvalidModel, SourceLocation
from umlrl.ir.model.naming import make_unique_name

BPMN_MODEL = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"

MAX_FILE_BYTES = 20 * 2**20
MAX_NODE_COUNT = 1000

type XmlElement = Any
"""An lxml element. The typed alternative, `etree._Element`, makes every `get` optional."""
type NodeFields = tuple[tuple[str, str], ...]
"""The names and values that the domain model reads from a node."""

_TASK_PREFIXES = "service user manual script send receive businessRule"
NODE_CLASSES = {
    "task": "Task",
    **{f"{prefix}Task": "Task" for prefix in _TASK_PREFIXES.split()},
    "startEvent": "Start",
    "endEvent": "End",
    "intermediateCatchEvent": "Event",
    "intermediateThrowEvent": "Event",
    "parallelGateway": "Gateway",
    "exclusiveGateway": "Gateway",
    "eventBasedGateway": "Gateway",
}
"""Maps each supported BPMN tag to its class in `workflow.use`."""

_UNSUPPORTED_TAGS = {
    *("subProcess", "adHocSubProcess", "transaction", "callActivity"),
    *("boundaryEvent", "inclusiveGateway", "complexGateway"),
}
CONNECTION_TAGS = (
    *("incoming", "outgoing", "ioSpecification", "property"),
    *("dataInputAssociation", "dataOutputAssociation"),
)
"""The children that connect a node to its process, and do not describe what it does."""

TASK_CHILD_ORDER = (
    *("documentation", "extensionElements", "auditing", "monitoring", "categoryValueRef"),
    *CONNECTION_TAGS,
)

_TAG_END = re.compile(rb"<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|/>", re.S)


@dataclass(frozen=True)
class FieldLocation:
    """The location of a field: an `attribute` of `element`, or its text if that is None."""

    name: str
    element: XmlElement
    attribute: str | None

    def read_value(self) -> str:
        """Return the value, without surrounding whitespace."""
        value = self.element.get(self.attribute) if self.attribute else self.element.text
        return str(value).strip()

    def remove_value(self) -> None:
        """Delete the attribute, or the whole element if the value is its text."""
        if self.attribute:
            self.write_value(None)
        else:
            remove_element(self.element)

    def write_value(self, value: str | None) -> None:
        """Set the value. None deletes the attribute or clears the text."""
        if not self.attribute:
            self.element.text = value
        elif value is None:
            del self.element.attrib[self.attribute]
        else:
            self.element.set(self.attribute, value)


def get_local_name(element: XmlElement) -> str:
    """Return the tag of `element` without its namespace."""
    return str(element.tag).rpartition("}")[2]


def insert_after(anchor: XmlElement, sibling: XmlElement) -> None:
    """Insert `sibling` after `anchor`, with the same indentation."""
    previous, parent = anchor.getprevious(), anchor.getparent()
    indent = (parent.text if previous is None else previous.tail) or ""
    tail = anchor.tail
    anchor.addnext(sibling)
    anchor.tail, sibling.tail = indent, tail
    depth = sum(1 for _ in anchor.iterancestors())
    if "\n" in indent and not indent.strip():
        spaces = indent.rpartition("\n")[2]
        etree.indent(sibling, spaces[: len(spaces) // depth], level=depth)


def insert_in_order(parent: XmlElement, child: XmlElement, order: Sequence[str]) -> None:
    """Insert `child` where the schema requires it. `order` lists the leading tags of `parent`."""
    earlier = order[: order.index(get_local_name(child)) + 1]
    if anchors := [sibling for sibling in parent if get_local_name(sibling) in earlier]:
        insert_after(anchors[-1], child)
    else:
        child.tail = parent.text
        parent.insert(0, child)


def remove_element(element: XmlElement) -> None:
    """Remove `element` from its parent, preserving the indentation of what follows."""
    if (previous := element.getprevious()) is not None:
        previous.tail = element.tail
    element.getparent().remove(element)


def iter_field_locations(node: XmlElement) -> Iterator[FieldLocation]:
    """Yield the attributes of `node`, and its descendants under their `name`, `key` or tag."""
    yield from (
        FieldLocation(key.rpartition("}")[2], node, key) for key in node.attrib if key != "id"
    )
    for child in node.iterchildren("*"):
        for inner in () if get_local_name(child) in CONNECTION_TAGS else child.iter("*"):
            name = inner.get("name") or inner.get("key") or get_local_name(inner)
            if "value" in inner.attrib:
                yield FieldLocation(name, inner, "value")
            elif inner.text and inner.text.strip():
                yield FieldLocation(name, inner, None)


def read_fields(node: XmlElement) -> NodeFields:
    """Return the names and values of the fields of `node`, in document order."""
    return tuple((field.name, field.read_value()) for field in iter_field_locations(node))


class BpmnDocument:
    """A parsed BPMN file. The whole tree is retained, so unedited content is written unchanged."""

    def __init__(self, data: bytes, file: str) -> None:
        self.data, self.file = data, file
        if not data.strip():
            raise InvalidModel.from_message(SourceLocation(file), "this file is empty")
        self.root = parse_xml_tree(data, SourceLocation(file))
        if self.root.tag != f"{BPMN_MODEL}definitions":
            raise self.make_error(self.root, "this is not a BPMN 2.0 file")
        self.elements_by_id: dict[str, XmlElement] = {}
        for element in self.root.iter(f"{BPMN_MODEL}*"):
            element_id = element.get("id")
            if element_id and self.elements_by_id.setdefault(element_id, element) is not element:
                raise self.make_error(element, f"the id `{element_id}` is used twice")
        self.process = self._find_process()
        self.nodes: dict[str, XmlElement] = {}
        self.flows: list[XmlElement] = []
        self._added_prefixes: dict[str, str] = {}
        self._index_process()

    @classmethod
    def read_file(cls, path: Path) -> BpmnDocument:
        """Parse the file at `path`, or raise InvalidModel if it is unreadable or unsupported."""
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            message = f"this file can't be read: {error.strerror}"
            raise InvalidModel.from_message(SourceLocation(str(path)), message) from None
        if len(data) > MAX_FILE_BYTES:
            message = f"this file has more than {MAX_FILE_BYTES >> 20} MB"
            raise InvalidModel.from_message(SourceLocation(str(path)), message)
        return cls(data, str(path))

    def get_location(self, element: XmlElement) -> SourceLocation:
        """Return the file and line of `element`."""
        return SourceLocation(self.file, element.sourceline or 0)

    def make_error(self, element: XmlElement, message: str, hint: str = "") -> InvalidModel:
        """Return an error with `message` at the location of `element`."""
        return InvalidModel.from_message(self.get_location(element), message, hint)

    def declare_prefix(self, namespace: str, preferred: str, scope: XmlElement) -> str:
        """Return a prefix of `namespace` that is valid inside the process and inside `scope`."""
        visible = {**self._added_prefixes, **self.process.nsmap, **scope.nsmap}
        inherited = {**self._added_prefixes, **self.process.nsmap}
        for prefix in (preferred, *inherited):
            if prefix and inherited.get(prefix) == visible.get(prefix) == namespace:
                return str(prefix)
        conflicting = {prefix for prefix, other in visible.items() if other != namespace}
        prefix = make_unique_name(preferred, conflicting | inherited.keys())
        self._added_prefixes[prefix] = namespace
        return prefix

    def to_bytes(self) -> bytes:
        """Serialize as UTF-8 in the original file's formatting, so that a diff shows only edits."""
        before = reversed(list(self.root.itersiblings(preceding=True)))
        top_level = [*before, self.root, *self.root.itersiblings()]
        body = b"\n".join(map(self._serialize_element, top_level))
        if b" />" in self.data:
            body = _TAG_END.sub(lambda match: b" />" if match[0] == b"/>" else match[0], body)
        text = b'<?xml version="1.0" encoding="UTF-8"?>\n' + body
        text += b"\n" * self.data.endswith(b"\n")
        return text.replace(b"\n", b"\r\n") if b"\r\n" in self.data else text

    def _serialize_element(self, element: XmlElement) -> bytes:
        data = etree.tostring(element, encoding="UTF-8")
        # lxml cannot add a declaration to an element, and drops a second prefix of a namespace.
        for prefix, namespace in self._added_prefixes.items() if element is self.root else ():
            data = data.replace(b" ", f" xmlns:{prefix}={quoteattr(namespace)} ".encode(), 1)
        return bytes(data)

    def _find_process(self) -> XmlElement:
        node_tags = _UNSUPPORTED_TAGS.union(NODE_CLASSES)
        processes = [
            process
            for process in self.root.iterchildren(f"{BPMN_MODEL}process")
            if not node_tags.isdisjoint(map(get_local_name, process))
        ]
        if len(processes) != 1:
            message = f"this file has {len(processes)} processes with nodes, and must have one"
            raise self.make_error(processes[1] if processes else self.root, message)
        return processes[0]

    def _index_process(self) -> None:
        for element in self.process.iterchildren(f"{BPMN_MODEL}*"):
            kind = get_local_name(element)
            if kind in _UNSUPPORTED_TAGS:
                hint = "Use tasks, events, and parallel, exclusive or event-based blocks."
                raise self.make_error(element, f"`{kind}` is not supported", hint)
            if (kind in NODE_CLASSES or kind == "sequenceFlow") and not element.get("id"):
                raise self.make_error(element, f"this {kind} has no id")
            if kind in NODE_CLASSES:
                self.nodes[element.get("id")] = element
            elif kind == "sequenceFlow":
                self.flows.append(element)
        if len(self.nodes) > MAX_NODE_COUNT or len(self.flows) > 2 * MAX_NODE_COUNT:
            limits = f"{MAX_NODE_COUNT:,} nodes or {2 * MAX_NODE_COUNT:,} flows"
            raise self.make_error(self.process, f"this process has more than {limits}")
        for flow in self.flows:
            for end in ("sourceRef", "targetRef"):
                if flow.get(end) not in self.nodes:
                    message = f"the {end} of `{flow.get('id')}` is not a node of the process"
                    raise self.make_error(flow, message)
