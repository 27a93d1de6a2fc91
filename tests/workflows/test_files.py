import json
import random
import re
import shutil
import subprocess
import sys

import pytest
from lxml import etree
from workflows import oracle
from workflows.builders import (
    build_bpmn,
    build_message_event,
    build_recipe_task,
    build_task,
    build_transport,
)

from umlrl import ModelError
from umlrl.workflows import CaseBase, adapt
from umlrl.workflows import case_base as case_files
from umlrl.workflows.bpmn import BpmnDocument
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.workflow import Workflow

SWAPPED = {"x": "y", "y": "x", "width": "height", "height": "width"}
PLAIN = build_bpmn(build_recipe_task("One"), build_recipe_task("Two"))
BLOCK = build_bpmn(("parallel", [build_recipe_task("One")], [build_recipe_task("Two")]))


def add_flow(text, source, target):
    flow = f'<sequenceFlow id="More" sourceRef="{source}" targetRef="{target}"/>'
    return text.replace("</process>", flow + "</process>")


def build_nested_blocks(depth):
    return [("exclusive", build_nested_blocks(depth - 1), [])] if depth else []


LOOP = build_bpmn(("exclusive", [build_recipe_task("Try")], [build_recipe_task("Again")]))
for old, new in (
    ('"Node_1" targetRef="Node_2"', '"Node_1" targetRef="Node_5"'),
    ('"Node_5" targetRef="Node_6"', '"Node_2" targetRef="Node_6"'),
    ('"Node_2" targetRef="Node_3"', '"Node_5" targetRef="Node_3"'),
    ('"Node_3" targetRef="Node_5"', '"Node_3" targetRef="Node_2"'),
):
    LOOP = LOOP.replace(old, new)

INVALID_FILES = {
    "this file is empty": " ",
    "not well-formed XML": PLAIN[:300],
    "not a BPMN 2.0 file": "<html/>",
    "has a DOCTYPE": PLAIN.replace("?>", '?><!DOCTYPE d [<!ENTITY e SYSTEM "absent.txt">]>'),
    "nested more than 256": "<a>" * 300 + "</a>" * 300,
    "has 0 processes": re.sub(r"<process.*</process>", "", PLAIN, flags=re.S),
    "`Node_2` is used twice": PLAIN.replace('id="Node_3"', 'id="Node_2"'),
    "has no id": PLAIN.replace('id="Node_3"', ""),
    "targetRef of `More` is not a node": add_flow(PLAIN, "Node_1", "Nowhere"),
    "`subProcess` is not supported": PLAIN.replace("manualTask", "subProcess"),
    "more than 1,000 nodes": build_bpmn(*[build_recipe_task("One")] * 1000),
    "nested more than 50": build_bpmn(*build_nested_blocks(52)),
    "StartAndEnd": PLAIN.replace("manualTask", "startEvent"),
    "Connected": PLAIN.replace("</process>", '<task id="Lone"/></process>'),
    "Degree": add_flow(PLAIN, "Node_1", "Node_3"),
    "Reachable": add_flow(PLAIN.replace("</process>", '<task id="L"/></process>'), "L", "L"),
    "Acyclic": LOOP,
    "Gateway::Block": BLOCK.replace("parallelGateway", "exclusiveGateway", 1),
    "Awaits": build_bpmn(("eventBased", [build_message_event("Go")], [build_recipe_task("One")])),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(cases, write_workflow, message):
    with pytest.raises(ModelError, match=message) as caught:
        adapt(write_workflow(INVALID_FILES[message]), cases)
    assert "workflow1.bpmn" in str(caught.value)


def test_damaged_files_give_a_valid_result_or_an_error(cases, write_workflow):
    rng, text = random.Random(0), (cases.directory / "second-floor.bpmn").read_text()
    values, outcomes = list(re.finditer(r'(?<==")[^"]*|(?<=>)http[^<]*', text)), set()
    for match in rng.sample(values, 30) + [match for match in values if "resource=" in match[0]]:
        value = rng.choice(["", "NaN", "Node_2", "?", match[0][:-3], match[0].split("&")[0]])
        try:
            result = adapt(
                write_workflow(text[: match.start()] + value + text[match.end() :]), cases, ["ov_2"]
            )
        except ModelError:
            outcomes.add("refused")
        else:
            outcomes.add("adapted")
            assert not result.adapted.find_violations(["ov_2"])
    assert outcomes == {"refused", "adapted"}


def test_trier_files_round_trip_byte_for_byte(trier_cases):
    for case in trier_cases.cases:
        assert BpmnDocument(case.document.data, "").to_bytes() == case.document.data


@pytest.mark.parametrize(
    "encode_text",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        lambda text: re.sub(r">\s+<", "><", text).encode(),
        lambda text: re.sub(r">(http://[^<]*)<", r">\n  \1\n<", text).encode(),
    ],
)
def test_encoding_and_whitespace_do_not_affect_the_changes(models, cases, tmp_path, encode_text):
    clean = models / "workflows" / "drilling.bpmn"
    text = clean.read_text().replace("<startEvent", "<!-- Prüfung --><startEvent")
    (tmp_path / "saved.bpmn").write_bytes(encode_text(text))
    result = adapt(tmp_path / "saved.bpmn", cases, ["mm_1"])
    assert result.changes == adapt(clean, cases, ["mm_1"]).changes
    assert "Prüfung".encode() in result.adapted.document.data


def build_decorated_workflow(cases):
    """Return a workflow with a diagram, a pool, a lane, comments and vendor attributes."""
    text = (cases.directory / "second-floor.bpmn").read_text()
    references = "".join(
        f"<flowNodeRef>{node_id}</flowNodeRef>" for node_id in re.findall(r'id="(Node_\d+)"', text)
    )
    shapes = "".join(
        f'<bpmndi:BPMNShape id="{key}_di" bpmnElement="{key}">'
        f'<dc:Bounds x="{x}" y="{y}" width="{width}" height="{height}" /></bpmndi:BPMNShape>'
        for key, x, y, width, height in (
            ("Pool", 0, 0, 2000, 500),
            ("Lane", 30, 0, 1970, 500),
            ("Note", 700, 300, 100, 30),
        )
    )
    for old, new in {
        "<definitions": "<!-- Before. -->\n<?tool keep?>\n<definitions xmlns:x='urn:x' x:own='1'",
        "<process": '<collaboration id="All"><participant id="Pool" processRef="Process" />'
        "</collaboration><process",
        "<startEvent": f'<laneSet><lane id="Lane">{references}</lane></laneSet><startEvent',
        'name="OV_2_Burn">': 'name="OV_2_Burn" x:owner="Kim"><documentation><![CDATA[<b/>]]>'
        "</documentation><!-- Inside. -->",
        "</process>": '<textAnnotation id="Note" /><association id="Tie" sourceRef="Node_7" '
        'targetRef="Note" /></process>',
        'bpmnElement="Process">': f'bpmnElement="All">{shapes}',
    }.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_unedited_xml_content_is_preserved(cases, write_workflow):
    text = build_decorated_workflow(cases)
    result = adapt(write_workflow(text), cases, ["sm_2"])
    assert {"add", "replace"} == {change.operation for change in result.changes}
    data = result.adapted.document.data
    for fragment in (b"<!-- Before. -->\n<?tool keep?>", b'x:own="1"', b'x:owner="Kim"'):
        assert fragment in data
    assert b"<![CDATA[<b/>]]></documentation><!-- Inside. -->" in data
    before, after = oracle.assert_valid_diagram(text.encode()), oracle.assert_valid_diagram(data)
    assert before.keys() < after.keys() and after["Node_2"] == before["Node_2"]
    nodes = result.adapted.document.nodes
    assert {
        reference.text for reference in etree.fromstring(data).iter("{*}flowNodeRef")
    } == nodes.keys()
    assert max(after[key][2] for key in nodes) < after["Lane"][2] == after["Pool"][2]


def test_replaced_step_keeps_the_rest_of_its_element(cases, write_workflow):
    data = adapt(
        write_workflow(build_decorated_workflow(cases)), cases, ["ov_2"]
    ).adapted.document.data
    assert b'<serviceTask id="Node_7" name="OV_1_Burn" x:owner="Kim"><documentation>' in data


def test_deleting_a_task_removes_its_associations_and_keeps_the_flow_condition(
    cases, write_workflow
):
    choice = (
        "exclusive",
        [build_transport("vgr_2", "ov_1", "dock"), build_transport("vgr_1", "dock", "ov_1")],
        [],
    )
    text = build_bpmn(build_task("burn", "ov_1"), choice, build_task("temper", "ov_1"))
    text = text.replace('targetRef="Node_4" />', 'targetRef="Node_4" name="cold" />')
    association = (
        '<textAnnotation id="Note" /><association id="Tie" sourceRef="Node_4" targetRef="Note" />'
    )
    drawn = adapt(
        write_workflow(text.replace("</process>", association + "</process>")), cases
    ).adapted
    result = adapt(write_workflow(drawn.document.data.decode()), cases, ["vgr_2", "vgr_1"])
    assert [change.operation for change in result.changes] == ["delete", "delete"]
    data = result.adapted.document.data
    oracle.assert_valid_diagram(data)
    assert b'name="cold"' in data and b'id="Note"' in data and b"Tie" not in data


@pytest.mark.parametrize(
    "transform_layout",
    [
        lambda text: re.sub(r"\b(x|y|width|height)=", lambda m: SWAPPED[m[1]] + "=", text),
        lambda text: re.sub(
            r'x="(\d+)"( y="\d+" width="(\d+)")?',
            lambda m: f'x="{-int(m[1]) - int(m[3] or 0)}"{m[2] or ""}',
            text,
        ),
        lambda text: re.sub(
            r"<bpmndi:BPMNShape.*?</bpmndi:BPMNShape>", "", text, count=1, flags=re.S
        ),
    ],
    ids=["downwards", "leftwards", "incomplete"],
)
def test_vertical_mirrored_and_incomplete_diagrams_stay_valid(
    cases, write_workflow, transform_layout
):
    result = adapt(
        write_workflow(transform_layout((cases.directory / "second-floor.bpmn").read_text())),
        cases,
        ["sm_2"],
    )
    assert "add" in {change.operation for change in result.changes}
    oracle.assert_valid_diagram(result.adapted.document.data)


@pytest.fixture
def adapt_arguments(models, tmp_path):
    shutil.copytree(models / "workflows", tmp_path, dirs_exist_ok=True)
    return "adapt", "drilling.bpmn", "--cases", "cases"


def test_adapt_command_overwrites_only_with_force_and_a_valid_result(
    umlrl, adapt_arguments, tmp_path
):
    before = (tmp_path / "drilling.bpmn").read_bytes()
    assert "--force" in umlrl(*adapt_arguments, "--broken", "mm_1", "-o", "drilling.bpmn", code=1)
    umlrl(*adapt_arguments, "--broken", "mm_1,mm_2", "-o", "drilling.bpmn", "--force", code=1)
    assert "No change is needed" in umlrl(*adapt_arguments, "--broken", "ov_1", "-o", "same.bpmn")
    assert (
        (tmp_path / "drilling.bpmn").read_bytes() == (tmp_path / "same.bpmn").read_bytes() == before
    )


def test_retained_result_is_retrieved_next_time(umlrl, adapt_arguments):
    first = json.loads(
        umlrl(*adapt_arguments, "--broken", "mm_1", "--retain", "--json", "-o", "new.bpmn")
    )
    assert first["retained"].endswith("drilling-without-mm_1.bpmn") and len(first["changes"]) == 3
    assert "have it already" in umlrl(*adapt_arguments, "--broken", "mm_1", "--retain")
    again = json.loads(umlrl("adapt", "--query", "new.bpmn", "--cases", "cases", "--json"))
    assert (again["source"], again["retrieved_similarity"]) == (first["retained"], 1)


def test_concurrent_retains_write_distinct_files(adapt_arguments, tmp_path, monkeypatch):
    one, other = (CaseBase.read(tmp_path / "cases") for _ in range(2))
    workflows = [
        adapt(tmp_path / "drilling.bpmn", one, broken).adapted for broken in (["mm_1"], [])
    ]
    write, paths = case_files.write_atomically, []

    def write_after_other(path, data):
        monkeypatch.setattr(case_files, "write_atomically", write)
        paths.append(other.retain_case(workflows[1]))
        write(path, data)

    monkeypatch.setattr(case_files, "write_atomically", write_after_other)
    paths.insert(0, one.retain_case(workflows[0]))
    assert [path.read_bytes() for path in paths] == [
        workflow.document.data for workflow in workflows
    ]


@pytest.mark.parametrize(
    ("before", "form"),
    [
        ("</process>", "{0}"),
        ("</definitions>", "{0}"),
        ("</definitions>", "<BPMNDiagram xmlns='{1}'>{0}{0}</BPMNDiagram>"),
    ],
)
def test_misplaced_plane_does_not_remove_its_parent(cases, write_workflow, before, form):
    namespace = "http://www.omg.org/spec/BPMN/20100524/DI"
    planes = form.format(f"<BPMNPlane xmlns='{namespace}' bpmnElement='Process'/>", namespace)
    result = adapt(write_workflow(PLAIN.replace(before, planes + before)), cases)
    assert result.adapted.graph.steps == ["One", "Two"]


def test_steps_that_differ_only_in_their_parameters_are_one_operand(cases, write_workflow):
    def count_operands(count):
        burns = [build_task("burn", "ov_1", size=size) for size in range(count)]
        return len(
            OperandLibrary(
                cases.domain, [Workflow.read_file(write_workflow(*burns), cases.domain)]
            )._operands
        )

    assert count_operands(20) == count_operands(1) == 1


def test_wheel_has_the_default_domain(umlrl, adapt_arguments, models, tmp_path):
    def run_python(*arguments, cwd):
        return subprocess.run(
            [sys.executable, *arguments], cwd=cwd, check=True, capture_output=True
        )

    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=models.parent)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    assert (tmp_path / "umlrl" / "workflows" / "models" / "factory.use").is_file()
    assert (
        b"3 changes"
        in run_python("-m", "umlrl", *adapt_arguments, "--broken", "mm_1", cwd=tmp_path).stdout
    )


def test_invalid_adapt_arguments_are_reported(umlrl, adapt_arguments, models, tmp_path):
    assert "needs a name" in umlrl(*adapt_arguments, "--broken", "", code=2)
    assert "either WORKFLOW or --query" in umlrl(*adapt_arguments, "--query", "query.bpmn", code=2)
    assert "can't be read" in umlrl("adapt", "absent.bpmn", "--cases", "cases", code=1)
    assert "can't be read" in umlrl("adapt", "drilling.bpmn", "--cases", "absent", code=1)
    assert "not a workflow domain" in umlrl(
        *adapt_arguments, "--domain", models / "festo" / "festo.use", code=1
    )
    (tmp_path / "cases" / "cut.bpmn").write_text(PLAIN[:300])
    assert "excluded from the case base" in umlrl(*adapt_arguments)
    (tmp_path / "none").mkdir()
    with pytest.raises(ModelError, match=r"no readable \.bpmn file"):
        CaseBase.read(tmp_path / "none")


def test_data_nodes_track_the_position_of_the_workpiece(models, cases):
    graph = Workflow.read_file(models / "workflows" / "drilling.bpmn", cases.domain).graph
    positions = ["hw_1_pos", "mm_1_initial_pos", "sm_1_lb_1_pos", "sm_1_sink_3_pos"]
    assert [(node, data.state) for node, data in graph.writes] == list(
        zip(graph.nodes, positions, strict=False)
    )
    assert graph.reads == list(zip(graph.data, graph.nodes[1:4], strict=False))
