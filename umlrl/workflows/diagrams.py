"""Update BPMN diagram interchange (DI) geometry after an edit, or generate a whole diagram."""

from collections.abc import Callable, Collection, Iterator
from itertools import count, pairwise, product
from math import isfinite

from lxml import etree

from umlrl.workflows.auto_layout import COLUMN_GAP, ROW_HEIGHT, SHAPE_SIZES, AutoLayout, Point
from umlrl.workflows.bpmn import (
    BpmnDocument,
    XmlElement,
    get_local_name,
    insert_after,
    remove_element,
)
from umlrl.workflows.graph import WorkflowBody

DIAGRAM_NAMESPACES = {
    "bpmndi": "http://www.omg.org/spec/BPMN/20100524/DI",
    "dc": "http://www.omg.org/spec/DD/20100524/DC",
    "di": "http://www.omg.org/spec/DD/20100524/DI",
}
BPMNDI, DC, DI = (f"{{{namespace}}}" for namespace in DIAGRAM_NAMESPACES.values())

TASK_MARGIN = 30

_AXES = ("x", "width"), ("y", "height")


class BpmnDiagramEditor:
    """Edits the planes that show a whole process. An incomplete plane is replaced instead."""

    def __init__(self, document: BpmnDocument, generate_id: Callable[[str], str]) -> None:
        self._document, self._generate_id = document, generate_id
        planes = document.root.iterfind(f"{BPMNDI}BPMNDiagram/{BPMNDI}BPMNPlane[1]")
        self._planes = [_BpmnPlane(element) for element in planes]
        element_ids = [*document.nodes, *(flow.get("id") for flow in document.flows)]
        self._complete_planes = [
            plane for plane in self._planes if all(map(plane.has_geometry, element_ids))
        ]

    def has_complete_diagram(self) -> bool:
        """Return whether some plane has geometry for every node and flow."""
        return bool(self._complete_planes)

    def insert_task(self, flow: str, task: str, next_flow: str) -> None:
        """Draw `task` on the route of `flow`, and give the rest of that route to `next_flow`."""
        container_ids = {
            element_id
            for element_id, element in self._document.elements_by_id.items()
            if get_local_name(element) in ("participant", "lane")
        }
        for plane in self._complete_planes:
            route = plane.get_route(flow)
            index, axis, center = _find_longest_segment(route)
            sign = 1 if route[index + 1][axis] >= route[index][axis] else -1
            size = SHAPE_SIZES["Task"][axis]
            length = abs(route[index + 1][axis] - route[index][axis])
            for attempt in count():
                is_long_enough = attempt or length >= size + 2 * TASK_MARGIN
                if is_long_enough and plane.is_free(center, container_ids):
                    break
                plane.insert_space(axis, center[axis], size + COLUMN_GAP, container_ids)
                center = _translate_point(center, axis, (size + COLUMN_GAP) / 2)
                if attempt == 8:  # Only a shape as large as the diagram can still overlap.
                    break
            route = plane.get_route(flow)
            entry, exit_ = (
                _translate_point(center, axis, side * sign * size / 2) for side in (-1, 1)
            )
            plane.set_route(flow, [*route[: index + 1], entry])
            plane.add_shape(task, self._generate_id("Shape"), center, SHAPE_SIZES["Task"])
            plane.add_edge(next_flow, self._generate_id("Edge"), [exit_, *route[index + 1 :]])
            plane.transfer_target(flow, next_flow)

    def merge_flows(self, flow: str, next_flow: str) -> None:
        """Extend the route of `flow` across a deleted task and along `next_flow`."""
        for plane in self._complete_planes:
            first, second = plane.get_route(flow), plane.get_route(next_flow)
            is_horizontal = first[-1][1] == first[-2][1]
            corner = (second[0][0], first[-1][1]) if is_horizontal else (first[-1][0], second[0][1])
            plane.set_route(flow, _remove_collinear_points([*first, corner, *second]))
            plane.transfer_target(next_flow, flow)

    def remove_shapes(self, element_ids: Collection[str]) -> None:
        """Remove the shapes and edges of `element_ids`, and the references to them."""
        for plane in self._planes:
            removed = list(map(plane.children.pop, plane.children.keys() & element_ids))
            removed_ids = {child.get("id") for child in removed} - {None}
            for child in removed:
                remove_element(child)
            for child, name in product(plane.children.values(), ("sourceElement", "targetElement")):
                if child.get(name) in removed_ids:
                    del child.attrib[name]

    def add_diagram(self, body: WorkflowBody) -> None:
        """Add a diagram of `body` before all other diagrams, so that editors open it first."""
        root, process = self._document.root, self._document.process
        if not process.get("id"):
            process.set("id", self._generate_id("Process"))
        diagram = etree.Element(
            f"{BPMNDI}BPMNDiagram", nsmap=DIAGRAM_NAMESPACES, id=self._generate_id("Diagram")
        )
        ids = {"id": self._generate_id("Plane"), "bpmnElement": process.get("id")}
        plane = _BpmnPlane(etree.SubElement(diagram, f"{BPMNDI}BPMNPlane", ids))
        for old in self._planes:
            if _get_subject_id(old.element) == process.get("id"):
                remove_element(old.element.getparent())
        layout = AutoLayout()
        layout.lay_out_body(body, COLUMN_GAP, ROW_HEIGHT)
        for node_id, (center, size) in layout.shapes.items():
            plane.add_shape(node_id, self._generate_id("Shape"), center, size)
        rows = {split_id: iter(heights) for split_id, heights in layout.rows.items()}
        for flow in self._document.flows:
            source, target = flow.get("sourceRef"), flow.get("targetRef")
            row = next(rows[source]) if source in rows else layout.shapes[source][0][1]
            route = layout.route_flow(source, target, row)
            plane.add_edge(flow.get("id"), self._generate_id("Edge"), route)
        children, later_tags = root.iterchildren("*"), ("BPMNDiagram", "relationship")
        earlier = [child for child in children if get_local_name(child) not in later_tags]
        insert_after(earlier[-1], diagram)


class _BpmnPlane:
    def __init__(self, element: XmlElement) -> None:
        self.element = element
        self.children = {
            _get_subject_id(child): child for child in element.iterchildren(f"{BPMNDI}*")
        }

    def has_geometry(self, element_id: str) -> bool:
        if (child := self.children.get(element_id)) is None:
            return False
        if get_local_name(child) == "BPMNEdge":
            points = child.findall(f"{DI}waypoint")
            return len(points) > 1 and all(_has_numbers(point, "x", "y") for point in points)
        return _has_numbers(child.find(f"{DC}Bounds"), "x", "y", "width", "height")

    def get_route(self, flow_id: str) -> list[Point]:
        points = self.children[flow_id].iterchildren(f"{DI}waypoint")
        return [(float(point.get("x")), float(point.get("y"))) for point in points]

    def set_route(self, flow_id: str, route: list[Point]) -> None:
        points = self.children[flow_id].findall(f"{DI}waypoint")
        for surplus in points[len(route) :]:
            remove_element(surplus)
        while len(points) < len(route):
            insert_after(points[-1], point := etree.Element(f"{DI}waypoint"))
            points.append(point)
        for point, (x, y) in zip(points, route, strict=False):
            point.attrib.update({"x": _format_number(x), "y": _format_number(y)})

    def transfer_target(self, old_flow: str, new_flow: str) -> None:
        """Move the optional `targetElement` reference from one flow's edge to another's."""
        if target := self.children[old_flow].attrib.pop("targetElement", None):
            self.children[new_flow].set("targetElement", target)

    def add_shape(self, node_id: str, diagram_id: str, center: Point, size: Point) -> None:
        shape = etree.Element(f"{BPMNDI}BPMNShape", id=diagram_id, bpmnElement=node_id)
        values = center[0] - size[0] / 2, center[1] - size[1] / 2, *size
        bounds = zip(("x", "y", "width", "height"), map(_format_number, values), strict=True)
        etree.SubElement(shape, f"{DC}Bounds", dict(bounds))
        self._append_child(node_id, shape)

    def add_edge(self, flow_id: str, diagram_id: str, route: list[Point]) -> None:
        edge = etree.Element(f"{BPMNDI}BPMNEdge", id=diagram_id, bpmnElement=flow_id)
        for x, y in route:
            etree.SubElement(edge, f"{DI}waypoint", x=_format_number(x), y=_format_number(y))
        self._append_child(flow_id, edge)

    def is_free(self, center: Point, container_ids: Collection[str]) -> bool:
        """Return whether a task at `center` would overlap no shape outside `container_ids`."""
        return not any(
            all(
                abs(_get_center(bounds, axis) - center[axis])
                < (float(bounds.get(extent)) + SHAPE_SIZES["Task"][axis]) / 2 + TASK_MARGIN / 3
                for axis, (_, extent) in enumerate(_AXES)
            )
            for element_id, bounds in self._iter_bounds()
            if element_id not in container_ids
        )

    def insert_space(
        self, axis: int, threshold: float, distance: float, container_ids: Collection[str]
    ) -> None:
        """Shift everything beyond `threshold` on `axis` by `distance`, and stretch containers."""
        start, extent = _AXES[axis]
        shapes = [
            (element_id in container_ids, bounds) for element_id, bounds in self._iter_bounds()
        ]
        crossed = [
            bounds
            for is_container, bounds in shapes
            if not is_container and _is_within_extent(bounds, axis, threshold)
        ]
        for point in self.element.iter(f"{DI}waypoint"):
            if _has_numbers(point, "x", "y"):
                # An endpoint on a shape that the threshold crosses moves with that shape.
                attached = [bounds for bounds in crossed if _contains_point(bounds, point)]
                position = _get_center(attached[0], axis) if attached else float(point.get(start))
                if position > threshold:
                    _increase_attribute(point, start, distance)
        for is_container, bounds in shapes:
            if is_container and _is_within_extent(bounds, axis, threshold):
                _increase_attribute(bounds, extent, distance)
            elif _get_center(bounds, axis) > threshold:
                _increase_attribute(bounds, start, distance)
        for label in self.element.iterfind(f".//{BPMNDI}BPMNLabel/{DC}Bounds"):
            if _has_numbers(label, start, extent) and _get_center(label, axis) > threshold:
                _increase_attribute(label, start, distance)

    def _iter_bounds(self) -> Iterator[tuple[str, XmlElement]]:
        for element_id, child in self.children.items():
            if get_local_name(child) == "BPMNShape" and self.has_geometry(element_id):
                yield element_id, child.find(f"{DC}Bounds")

    def _append_child(self, element_id: str, child: XmlElement) -> None:
        if len(self.element):
            insert_after(self.element[-1], child)
        else:
            self.element.append(child)
        self.children[element_id] = child


def _get_subject_id(element: XmlElement) -> str:
    """Return the id in `bpmnElement`, which is a QName that some tools write with a prefix."""
    return str(element.get("bpmnElement", "")).rpartition(":")[2]


def _find_longest_segment(route: list[Point]) -> tuple[int, int, Point]:
    """Return the index, axis and center of the longest segment, preferring horizontal ones."""

    def get_rank(one: Point, other: Point) -> tuple[bool, float]:
        width, height = abs(other[0] - one[0]), abs(other[1] - one[1])
        return width > height, max(width, height)

    index, (one, other) = max(enumerate(pairwise(route)), key=lambda item: get_rank(*item[1]))
    center = (one[0] + other[0]) // 2, (one[1] + other[1]) // 2
    return index, 0 if get_rank(one, other)[0] else 1, center


def _remove_collinear_points(route: list[Point]) -> list[Point]:
    corners = route[:1]
    for point, following in pairwise(route[1:]):
        if not any(corners[-1][axis] == point[axis] == following[axis] for axis in (0, 1)):
            corners.append(point)
    return [*corners, route[-1]]


def _translate_point(point: Point, axis: int, offset: float) -> Point:
    return (point[0], point[1] + offset) if axis else (point[0] + offset, point[1])


def _get_center(bounds: XmlElement, axis: int) -> float:
    start, extent = _AXES[axis]
    return float(bounds.get(start)) + float(bounds.get(extent)) / 2


def _is_within_extent(bounds: XmlElement, axis: int, value: float) -> bool:
    return abs(_get_center(bounds, axis) - value) <= float(bounds.get(_AXES[axis][1])) / 2 + 1


def _contains_point(bounds: XmlElement, point: XmlElement) -> bool:
    return all(
        _is_within_extent(bounds, axis, float(point.get(name))) for axis, name in enumerate("xy")
    )


def _increase_attribute(element: XmlElement, name: str, offset: float) -> None:
    element.set(name, _format_number(float(element.get(name)) + offset))


def _has_numbers(element: XmlElement, *names: str) -> bool:
    try:
        return element is not None and all(isfinite(float(element.get(name, ""))) for name in names)
    except ValueError:
        return False


def _format_number(value: float) -> str:
    return f"{value:.10g}"
