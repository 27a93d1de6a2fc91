import json

import pytest
from gymnasium.utils.env_checker import check_env
from workflows import oracle
from workflows.builders import build_milling, build_production_line, build_task, build_transport

from umlrl import ModelError
from umlrl.workflows import CaseBase, adapt
from umlrl.workflows.agent.environment import VIOLATION_REWARDS, AdaptationEnv, compute_final_reward
from umlrl.workflows.agent.observations import TraversalEncoder, build_vocabulary
from umlrl.workflows.agent.policy import AdaptationAgent
from umlrl.workflows.agent.training import train_agent
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.problem import AdaptationProblem, WorkflowEdit
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.traversal import WorkflowTraversal
from umlrl.workflows.workflow import Workflow


@pytest.fixture(scope="module")
def training(cases):
    return train_agent(cases, steps=500, problem_count=45, imitation_updates=200)


def make_environment(cases, path, broken):
    workflow = Workflow.read_file(path, cases.domain)
    library = OperandLibrary(cases.domain, [workflow, *cases.cases])
    problem = AdaptationProblem(workflow.graph, library, broken)
    return AdaptationEnv(
        [TraversalEncoder(problem, build_vocabulary(library, [workflow.graph]))]
    ), problem


def run_plan(env, plan):
    env.reset(seed=0)
    total, is_terminated = 0, False
    while not is_terminated:
        _, reward, is_terminated, _, _ = env.step(
            env.actions.index(env.traversal.select_planned_action(plan, env.actions))
        )
        total += reward
    return total


def test_environment_passes_the_gymnasium_checker(models, cases):
    env, _ = make_environment(cases, models / "workflows" / "drilling.bpmn", ["mm_1"])
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("operations", "violation"),
    [(["delete"], "structure"), (["add"], "structure"), (["keep", "keep"], "domain")],
)
def test_violation_terminates_the_episode_with_a_penalty(models, cases, operations, violation):
    env, _ = make_environment(cases, models / "workflows" / "drilling.bpmn", ["mm_1"])
    env.reset(seed=0)
    for operation in operations:
        _, reward, is_terminated, _, _ = env.step(
            [candidate.operation for candidate in env.actions].index(operation)
        )
    assert (reward, is_terminated) == (VIOLATION_REWARDS[violation], True)


def test_redundant_tasks_lower_the_final_reward_and_the_return(cases):
    env, problem = make_environment(cases, cases.directory / "second-floor.bpmn", ["ov_2"])
    plan, traversal, detour_count = find_optimal_edits(problem), WorkflowTraversal(problem), 0
    best = run_plan(env, plan)
    while not traversal.is_finished:
        applied_count = len(traversal.edits)
        for outbound, state in (
            problem.get_insertions(traversal.state, traversal.site.scope)
            if traversal.site.can_insert
            else ()
        ):
            for inbound, next_state in problem.get_insertions(state, traversal.site.scope):
                if next_state == traversal.state:
                    detour = [
                        WorkflowEdit(traversal.site, "add", operand)
                        for operand in (outbound, inbound)
                    ]
                    longer = [*plan[:applied_count], *detour, *plan[applied_count:]]
                    assert compute_final_reward(problem, tuple(longer)) < compute_final_reward(
                        problem, tuple(plan)
                    )
                    assert run_plan(env, longer) < best
                    detour_count += 1
        traversal.apply_action(traversal.select_planned_action(plan, traversal.list_actions()))
    assert detour_count > 10


def test_fragment_of_a_case_is_one_operand(cases, write_workflow):
    across = build_transport("vgr_1", "ov_1", "dock"), build_transport("vgr_2", "dock", "ov_2")
    case_base = CaseBase(cases.domain, [Workflow.read_file(write_workflow(*across), cases.domain)])
    _, problem = make_environment(
        case_base, write_workflow(build_task("burn", "ov_1"), build_task("temper", "ov_2")), []
    )
    traversal, plan = WorkflowTraversal(problem), find_optimal_edits(problem)
    sizes = []
    while not traversal.is_finished:
        action = traversal.select_planned_action(plan, traversal.list_actions())
        sizes.append(len(action.operands))
        traversal.apply_action(action)
    assert sizes == [0, 0, 2, 0, 0]


def test_trained_agent_adapts_an_unseen_workflow(cases, training, write_workflow):
    path = write_workflow(*build_production_line(2, build_milling("deburr", 2, speed=7)))
    for broken in ("ov_2", "sm_2", "hbw_2"):
        result = adapt(path, cases, [broken], training.agent)
        assert result.method == "agent"
        oracle.assert_executable(result.adapted.document.data, {broken})
        assert oracle.count_production_steps(
            result.adapted.document.data
        ) == oracle.count_production_steps(path.read_bytes())
    assert not training.last.network.numbers.weight.equal(
        training.pretrained.network.numbers.weight
    )


def test_search_is_the_fallback_for_a_failing_agent(models, cases):
    class FailingAgent:
        def find_edits(self, problem):
            return None

    result = adapt(models / "workflows" / "drilling.bpmn", cases, ["mm_1"], FailingAgent())
    assert (result.method, len(result.changes)) == ("search", 3)


def test_saved_agent_makes_the_same_changes_and_is_validated_on_load(
    umlrl, models, cases, training, tmp_path
):
    training.agent.save(tmp_path / "a.agent")
    path = cases.directory / "second-floor.bpmn"
    printed = umlrl(
        "adapt",
        path,
        "--cases",
        cases.directory,
        "--broken",
        "ov_2",
        "--agent",
        "a.agent",
        "--json",
    )
    assert (
        json.loads(printed)["changes"]
        == adapt(path, cases, ["ov_2"], training.agent).as_json()["changes"]
    )
    recipes = CaseBase.read(models / "recipes" / "cases", models / "recipes" / "recipes.use")
    with pytest.raises(ModelError, match="trained for Factory"):
        AdaptationAgent.load(tmp_path / "a.agent", recipes.domain)
    (tmp_path / "a.agent").write_bytes((tmp_path / "a.agent").read_bytes()[:2000])
    with pytest.raises(ModelError, match="damaged"):
        AdaptationAgent.load(tmp_path / "a.agent", cases.domain)


def test_training_fails_if_no_problem_can_be_generated(umlrl, models):
    directory = models / "recipes"
    arguments = (
        "--cases",
        directory / "cases",
        "--domain",
        directory / "recipes.use",
        "-o",
        "a.agent",
    )
    assert "nothing to learn" in umlrl("train-adapter", *arguments, code=1)
