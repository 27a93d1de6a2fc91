"""A test oracle for BPMN files that shares no code with umlrl: execution, references, diagram."""

import xml.etree.ElementTree as ET
from collections import Counter
from itertools import combinations
from urllib.parse import parse_qsl, urlsplit

SINKS = {"Detected_White_Color": 1, "Detected_Red_Color": 2, "Detected_Blue_Color": 3}
ROUTING_PARAMETERS = {"resource", "start", "end", "slot", "use_nfc", "business_key"}


def get_tag(element):
    return element.tag.rpartition("}")[2]


def parse_service_call(element):
    urls = (urlsplit(child.text) for child in element.findall(".//{*}inputParameter[@name='url']"))
    return next(((url.path[1:], dict(parse_qsl(url.query))) for url in urls if url.query), None)


def count_production_steps(data):
    """Count the operations other than transports, each with its product parameters."""
    calls = filter(None, map(parse_service_call, ET.fromstring(data).findall(".//{*}serviceTask")))
    return Counter(
        (
            path,
            *sorted(
                (name, value) for name, value in query.items() if name not in ROUTING_PARAMETERS
            ),
        )
        for path, query in calls
        if "transport" not in path
    )


def assert_executable(data, broken):
    """Follow the workpiece along every path. In a parallel block it takes the matching branch."""
    process = ET.fromstring(data).find("{*}process")
    nodes = {child.get("id"): child for child in process}
    flows = [
        (flow.get("sourceRef"), flow.get("targetRef"))
        for flow in process.findall("{*}sequenceFlow")
    ]

    def count_end_events(node_id, position, was_moved):
        node, call = nodes[node_id], parse_service_call(nodes[node_id])
        if get_tag(node) == "endEvent":
            return 1
        if get_tag(node) == "serviceTask":
            path, query = call
            assert query["resource"] not in broken
            if "bucket" in path and not was_moved:
                return 0
            if "bucket" not in path:
                resource_position = query["resource"] + "_pos"
                assert position in (None, query.get("start", resource_position)), node_id
                position = query.get("end", resource_position).replace("sink_1_dropoff", "lb_1")
                assert position.removesuffix("_initial_pos") not in broken
        if node.get("name") in SINKS:
            assert "automatic" in position
            position = position.replace("automatic", f"sink_{SINKS[node.get('name')]}")
        targets = [target for source, target in flows if source == node_id]
        is_split = get_tag(node) == "parallelGateway" and len(targets) > 1
        counts = [count_end_events(target, position, not is_split) for target in targets]
        assert any(counts) if is_split else all(counts), node_id
        return sum(counts)

    assert count_end_events(process.find("{*}startEvent").get("id"), None, True)


def assert_valid_diagram(data):
    root = ET.fromstring(data)
    ids = Counter(element.get("id") for element in root.iter() if element.get("id"))
    assert max(ids.values()) == 1
    for element in root.iter():
        for name, value in element.attrib.items():
            if name.endswith(("Ref", "Element", "default")) and name != "structureRef":
                assert value in ids, (name, element.attrib)
        if get_tag(element).endswith(("incoming", "outgoing", "Ref", "Refs")):
            assert element.text in ids
    process, plane = root.find("{*}process"), root.find(".//{*}BPMNPlane")
    flows = process.findall("{*}sequenceFlow")
    parts = {element.get("bpmnElement"): element for element in plane}
    boxes = {
        node_id: get_bounding_box(parts[node_id])
        for flow in flows
        for node_id in (flow.get("sourceRef"), flow.get("targetRef"))
    }
    for one, other in combinations(boxes.values(), 2):
        assert min(one[2], other[2]) <= max(one[0], other[0]) or min(one[3], other[3]) <= max(
            one[1], other[1]
        )
    for flow in flows:
        points = parts[flow.get("id")].findall("{*}waypoint")
        for point, end in ((points[0], "sourceRef"), (points[-1], "targetRef")):
            left, top, right, bottom = boxes[flow.get(end)]
            assert left <= float(point.get("x")) <= right, flow.attrib
            assert top <= float(point.get("y")) <= bottom, flow.attrib
    for node in process:
        for kind, end in (("incoming", "targetRef"), ("outgoing", "sourceRef")):
            listed = {element.text for element in node.findall("{*}" + kind)}
            assert listed in (
                set(),
                {flow.get("id") for flow in flows if flow.get(end) == node.get("id")},
            )
    return {
        node_id: get_bounding_box(element)
        for node_id, element in parts.items()
        if get_tag(element) == "BPMNShape"
    }


def get_bounding_box(shape):
    x, y, width, height = (
        float(shape.find("{*}Bounds").get(n)) for n in ("x", "y", "width", "height")
    )
    return x, y, x + width, y + height
