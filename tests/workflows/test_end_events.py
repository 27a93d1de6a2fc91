"""Processes with several end events, or with several flows into one."""

import re

import pytest
from workflows import oracle
from workflows.builders import (
    END_EVENT,
    build_bpmn,
    build_message_event,
    build_recipe_task,
    build_task,
    build_transport,
)

from umlrl import ModelError
from umlrl.workflows import CaseBase, adapt, answer
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.lookahead import StepLookahead
from umlrl.workflows.problem import AdaptationProblem
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.traversal import WorkflowTraversal
from umlrl.workflows.workflow import Workflow

MELT = build_recipe_task("Melt butter", uses="butter", takes="pan:cold", gives="pan:buttered")
CHOP = build_recipe_task("Chop", does="chop onions", takes="onions:whole", gives="onions:chopped")
FRY = build_recipe_task(
    "Fry in butter",
    does="fry onions",
    uses="butter",
    takes="onions:chopped pan:buttered",
    gives="onions:soft",
)
BOIL = build_recipe_task("Boil", does="boil pasta", takes="pasta:dry", gives="pasta:boiled")
WITH_BUTTER = [CHOP, MELT, FRY]

PROCESSES = {
    "early exit": build_bpmn(("exclusive", [END_EVENT], []), *WITH_BUTTER),
    "early exit last": build_bpmn(CHOP, ("exclusive", [MELT], [BOIL, END_EVENT]), FRY),
    "all branches end": build_bpmn(("exclusive", [*WITH_BUTTER, END_EVENT], [BOIL, END_EVENT])),
    "exit beside a join": build_bpmn(CHOP, ("exclusive", [END_EVENT], [BOIL], []), MELT, FRY),
    "nested exit": build_bpmn(
        ("exclusive", [("exclusive", [BOIL, END_EVENT], [])], []), *WITH_BUTTER
    ),
    "parallel ends": build_bpmn(("parallel", [BOIL, END_EVENT], [*WITH_BUTTER, END_EVENT])),
    "event-based": build_bpmn(
        (
            "eventBased",
            [build_message_event("Go"), *WITH_BUTTER, END_EVENT],
            [build_message_event("No"), END_EVENT],
        )
    ),
}


# The inner choice's flows enter the outer choice's join, Node_7.
PROCESSES["shared join"] = re.sub(
    r'<\w+ id="Node_6" />|<sequenceFlow [^>]*sourceRef="Node_6"[^>]*>',
    "",
    build_bpmn(
        (
            "exclusive",
            [("exclusive", [build_recipe_task("Wait")], [build_recipe_task("Rest")])],
            [],
        ),
        *WITH_BUTTER,
    ),
).replace('"Node_6"', '"Node_7"')


def merge_end_events(text):
    first, *others = re.findall(r'<endEvent id="(\w+)"', text)
    for node_id in others:
        text = text.replace(f'<endEvent id="{node_id}" />', "").replace(
            f'"{node_id}"', f'"{first}"'
        )
    return text


@pytest.fixture(scope="module")
def recipes(models):
    return CaseBase.read(models / "recipes" / "cases", models / "recipes" / "recipes.use")


@pytest.mark.parametrize("is_end_shared", [False, True])
@pytest.mark.parametrize("name", PROCESSES)
def test_process_is_adapted_and_keeps_its_end_events(recipes, write_workflow, name, is_end_shared):
    text = merge_end_events(PROCESSES[name]) if is_end_shared else PROCESSES[name]
    result = adapt(write_workflow(text), recipes, ["butter"])
    added = [change.new for change in result.changes]
    assert added == ["Heat the pan", "Pour in oil", "Fry the onions in oil"]
    data = result.adapted.document.data
    assert data.count(b"<endEvent") == text.count("<endEvent")
    oracle.assert_valid_diagram(data)


@pytest.mark.parametrize("name", PROCESSES)
def test_agent_lookahead_follows_the_optimal_plan_to_the_end(recipes, write_workflow, name):
    workflow = Workflow.read_file(write_workflow(PROCESSES[name]), recipes.domain)
    problem = AdaptationProblem(
        workflow.graph, OperandLibrary(recipes.domain, recipes.cases), ["butter"]
    )
    plan, traversal, distances = (
        find_optimal_edits(problem),
        WorkflowTraversal(problem),
        StepLookahead(problem),
    )
    while not traversal.is_finished:
        action = traversal.select_planned_action(plan, traversal.list_actions())
        assert distances.estimate_action(traversal, action).distance <= 2
        traversal.apply_action(action)
    assert traversal.edits == plan


def test_each_end_event_keeps_its_own_delivery(cases, write_workflow):
    choice = "exclusive", [END_EVENT], [build_transport("vgr_1", "ov_1", "dock"), END_EVENT]
    result = adapt(
        write_workflow(build_task("burn", "ov_1", size="large"), choice), cases, ["ov_1"]
    )
    graph = result.adapted.graph
    ends = [node for node in graph.nodes if node.semantics.base_class == "End"]
    assert [graph.data_after[end]["piece"][0].state for end in ends] == ["ov_2_pos", "dock_pos"]


def test_query_with_an_early_exit_is_not_answered_by_a_joined_case(cases, write_workflow):
    burn, temper = build_task("burn", "ov_1", size="large"), build_task("temper", "ov_1")
    joined = Workflow.read_file(write_workflow(("exclusive", [burn], [temper])), cases.domain)
    query = write_workflow(("exclusive", [burn, END_EVENT], [temper]))
    result = answer(query, CaseBase(cases.domain, [joined]))
    assert result.adapted.document.data.count(b"<endEvent") == 2


def test_parallel_branches_with_their_own_ends_must_not_share_an_item(recipes, write_workflow):
    workflow = Workflow.read_file(
        write_workflow(("parallel", [CHOP, END_EVENT], [CHOP, END_EVENT])), recipes.domain
    )
    assert "NoRace" in workflow.find_violations()[0].message


@pytest.mark.parametrize(
    ("block", "rule"),
    [
        (("parallel", [END_EVENT], [BOIL], [CHOP]), "Synchronised"),
        (("parallel", [("exclusive", [END_EVENT], [BOIL])], [CHOP]), "Gateway::Block"),
    ],
)
def test_end_event_that_bypasses_a_parallel_join_is_refused(recipes, write_workflow, block, rule):
    with pytest.raises(ModelError, match=rule):
        adapt(write_workflow(block), recipes)
