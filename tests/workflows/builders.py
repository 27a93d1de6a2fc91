"""Build BPMN files from nested lists: a list is a sequence, and `(kind, *branches)` a block."""

from itertools import count
from xml.sax.saxutils import escape, quoteattr

XML_HEADER = """<?xml version="1.0" encoding="UTF-8"?>
<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" {} id="Definitions" \
targetNamespace="urn:umlrl:examples">
  <process id="Process" isExecutable="false">
"""
NAMESPACES = {"camunda": "http://camunda.org/schema/1.0/bpmn", "recipe": "urn:umlrl:recipes"}


def build_task(operation, resource, start=None, end=None, name=None, **parameters):
    """Return a service task of the factory."""
    positions = {"start": f"{start}_pos", "end": f"{end}_pos"} if start else {}
    query = "&".join(
        f"{key}={value}" for key, value in {"resource": resource, **positions, **parameters}.items()
    )
    url = f"http://factory.invalid/{resource.split('_')[0]}/{operation}?{query}"
    inner_xml = f"""
      <extensionElements>
        <camunda:connector>
          <camunda:inputOutput>
            <camunda:inputParameter name="url">{escape(url)}</camunda:inputParameter>
          </camunda:inputOutput>
          <camunda:connectorId>http-connector</camunda:connectorId>
        </camunda:connector>
      </extensionElements>
    """
    name = name or f"{resource.upper()}_{operation.title()}"
    return {"kind": "serviceTask", "attributes": {"name": name}, "inner_xml": inner_xml}


def build_transport(resource, start, end):
    return build_task("pick_up_and_transport", resource, start, end)


def build_recipe_task(name, **attributes):
    """Return a manual task of a recipe."""
    prefixed = {f"recipe:{key}": value for key, value in attributes.items()}
    return {"kind": "manualTask", "attributes": {"name": name, **prefixed}}


END_EVENT = {"kind": "endEvent"}
"""As the last part of a branch, it ends the process there."""


def build_message_event(name):
    inner_xml = "<messageEventDefinition />"
    return {"kind": "intermediateCatchEvent", "attributes": {"name": name}, "inner_xml": inner_xml}


def build_bpmn(*body):
    nodes, flows, serials = [], [], count(1)

    def add_node(kind, attributes=(), inner_xml=""):
        node_id = f"Node_{next(serials)}"
        markup = "".join(
            f" {name}={quoteattr(value)}"
            for name, value in {"id": node_id, **dict(attributes)}.items()
        )
        nodes.append(
            f"    <{kind}{markup}" + (f">{inner_xml}</{kind}>\n" if inner_xml else " />\n")
        )
        return node_id

    def add_flow(source, target):
        ends = f'sourceRef="{source}" targetRef="{target}"'
        flows.append(f'    <sequenceFlow id="Flow_{len(flows) + 1}" {ends} />\n')
        return target

    def add_sequence(last, parts):
        for part in parts:
            if isinstance(part, dict):
                last = add_flow(last, add_node(**part))
                if part is END_EVENT:
                    return None
                continue
            kind, *branches = part
            split = add_flow(last, add_node(f"{kind}Gateway"))
            ends = [end for branch in branches if (end := add_sequence(split, branch))]
            if not ends:
                return None
            if len(ends) == 1 < len(branches):
                last = ends[0]
                continue
            last = add_node("parallelGateway" if kind == "parallel" else "exclusiveGateway")
            for end in ends:
                add_flow(end, last)
        return last

    if last := add_sequence(add_node("startEvent"), body):
        add_flow(last, add_node("endEvent"))
    text = "".join(nodes + flows)
    used = " ".join(
        f'xmlns:{name}="{value}"' for name, value in NAMESPACES.items() if f"{name}:" in text
    )
    return f"{XML_HEADER.format(used)}{text}  </process>\n</definitions>\n"


def build_sorting(floor, to):
    """Return a sorting step, and a transport from each of its sinks to `to`."""
    sorter, colors = f"sm_{floor}", enumerate(("White", "Red", "Blue"), 1)
    branches = [
        [
            build_message_event(f"Detected_{color}_Color"),
            build_transport(f"vgr_{floor}", f"{sorter}_sink_{sink}", to),
        ]
        for sink, color in colors
    ]
    return [
        build_task("sort", sorter, f"{sorter}_lb_1", f"{sorter}_automatic"),
        ("eventBased", *branches),
    ]


def build_production_line(floor, *work, to="dock"):
    """Return the tasks of one floor: unload, burn, `work`, sort, and transport to `to`."""
    hbw, oven = f"hbw_{floor}", f"ov_{floor}"
    return [
        build_task("unload", hbw),
        (
            "parallel",
            [build_transport(f"vgr_{floor}", hbw, oven)],
            [build_task("store_empty_bucket", hbw)],
        ),
        build_task("burn", oven, size="large" if floor == 1 else "small"),
        build_transport(f"wt_{floor}", oven, f"mm_{floor}_initial"),
        *work,
        *build_sorting(floor, to),
    ]


def build_milling(operation, floor, returns_to_start=False, **parameters):
    start = f"mm_{floor}_initial"
    return build_task(
        operation,
        f"mm_{floor}",
        start,
        start if returns_to_start else f"sm_{floor}_lb_1",
        **parameters,
    )
