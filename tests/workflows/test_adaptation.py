import random
from copy import copy
from heapq import heappop, heappush
from itertools import combinations, count

import pytest
from workflows import oracle
from workflows.builders import (
    END_EVENT,
    build_bpmn,
    build_message_event,
    build_milling,
    build_production_line,
    build_recipe_task,
    build_sorting,
    build_task,
    build_transport,
)

from umlrl import ModelError
from umlrl.workflows import CaseBase, adapt, answer
from umlrl.workflows.editor import rewrite_document
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.problem import AdaptationProblem, Unadaptable
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.traversal import WorkflowTraversal
from umlrl.workflows.workflow import Workflow


def get_task_labels(workflow):
    return [
        node.semantics.label for node in workflow.graph.nodes if node.semantics.base_class == "Task"
    ]


def test_drilling_is_rerouted_to_the_second_milling_machine(models, cases):
    result = adapt(models / "workflows" / "drilling.bpmn", cases, ["mm_1"])
    assert [change.operation for change in result.changes] == ["replace"] * 3
    assert get_task_labels(result.adapted) == [
        "hw/transport on hw_1, hw_1_pos -> mm_2_initial_pos",
        "mm/drill(quantity=8, size=35) on mm_2, mm_2_initial_pos -> sm_2_lb_1_pos",
        "sm/sort on sm_2, sm_2_lb_1_pos -> sm_2_sink_3_pos",
    ]


def test_drilling_is_adapted_with_only_the_trier_cases(models, trier_cases):
    path = models / "workflows" / "drilling.bpmn"
    data = adapt(path, trier_cases, ["mm_1"]).adapted.document.data
    oracle.assert_executable(data, {"mm_1"})
    assert oracle.count_production_steps(data) == oracle.count_production_steps(path.read_bytes())


def test_trier_workflows_stay_valid_without_each_machine(trier_cases):
    library, solved = OperandLibrary(trier_cases.domain, trier_cases.cases), set()
    for case in trier_cases.cases:
        before = oracle.count_production_steps(case.document.data)
        for machine in sorted(case.graph.resources):
            problem = AdaptationProblem(case.graph, library, [machine])
            try:
                data = rewrite_document(
                    case.document, problem.apply_edits(find_optimal_edits(problem))
                )
            except Unadaptable:
                continue
            solved.add((case.name, machine))
            oracle.assert_executable(data, {machine})
            oracle.assert_valid_diagram(data)
            # In WF_108, the URL of the sorting step is a placeholder.
            gained = {("sm/sort",): 1} if case.name == "WF_108.bpmn" else {}
            assert oracle.count_production_steps(data) == {**before, **gained}
    assert {("WF_105.bpmn", "ov_1"), ("WF_1107.bpmn", "mm_1"), ("WF_121.bpmn", "vgr_2")} <= solved
    assert not {("WF_101.bpmn", "ov_1"), ("WF_103.bpmn", "pm_1")} & solved


def test_violations_in_trier_workflows_are_found_and_repaired(trier_cases):
    invalid_names = {case.name for case in trier_cases.cases if case.find_violations()}
    assert invalid_names == {f"WF_{n}.bpmn" for n in (102, 104, 106, 108, 1106, 121, 122)}
    result = adapt(trier_cases.directory / "WF_121.bpmn", trier_cases)
    assert [change.new for change in result.changes] == [
        "hbw/unload on hbw_2, rack -> hbw_2_pos",
        "sm/sort on sm_2, sm_2_lb_1_pos -> sm_2_automatic_pos",
    ]
    assert result.source_violations


def find_cheapest_traversal_cost(problem):
    """Return the optimal cost by Dijkstra's algorithm over all actions, ignoring blocks."""
    serials, visited = count(), set()
    queue = [(0, next(serials), WorkflowTraversal(problem))]
    while queue:
        cost, _, traversal = heappop(queue)
        if traversal.is_finished:
            return cost
        key = (
            traversal.index,
            traversal.state,
            *traversal.join_states.values(),
            *traversal._split_states.values(),
        )
        if key in visited:
            continue
        visited.add(key)
        for action in (action for action in traversal.list_actions() if not action.violation):
            successor = copy(traversal)
            successor.edits, successor.join_states, successor._split_states = (
                [],
                dict(traversal.join_states),
                dict(traversal._split_states),
            )
            successor.apply_action(action)
            heappush(
                queue, (cost + sum(edit.cost for edit in action.edits), next(serials), successor)
            )
    return None


def test_search_cost_equals_the_cheapest_traversal(cases, write_workflow):
    rng, outcomes = random.Random(0), set()
    for _ in range(12):
        floor = rng.choice([1, 2])
        branches = [[build_milling("deburr", floor)], [build_milling("deburr", rng.choice([1, 2]))]]
        work = rng.choice([[build_milling("deburr", floor)], [("exclusive", *branches)]])
        workflow = Workflow.read_file(
            write_workflow(*build_production_line(floor, *work)), cases.domain
        )
        library = OperandLibrary(cases.domain, [workflow, *cases.cases])
        problem = AdaptationProblem(
            workflow.graph, library, rng.sample(sorted(library.resources), 2)
        )
        try:
            cost = sum(edit.cost for edit in find_optimal_edits(problem))
        except Unadaptable:
            cost = None
        assert cost == find_cheapest_traversal_cost(problem)
        outcomes.add(cost is None)
    assert outcomes == {True, False}


def generate_branches(rng, depth):
    """Return a random choice at the oven, some of whose branches reach end events."""
    branches = []
    for _ in range(rng.randint(2, 3)):
        branch = rng.choice([[], [build_task("burn", "ov_1", size="small")]])
        if depth and rng.random() < 0.4:
            branch += [generate_branches(rng, depth - 1)]
        if rng.random() < 0.5:
            branch += [build_transport("vgr_1", "ov_1", "dock")] * rng.randint(0, 1) + [END_EVENT]
        branches.append(branch)
    return "exclusive", *branches


def test_search_is_optimal_with_several_end_events(cases, write_workflow):
    rng, costs = random.Random(0), []
    for _ in range(20):
        burn = build_task("burn", "ov_1", size="large")
        path = write_workflow(burn, generate_branches(rng, 1), burn)
        workflow = Workflow.read_file(path, cases.domain)
        broken = [rng.choice(["ov_1", "ov_1", "vgr_1"])]
        library = OperandLibrary(cases.domain, [workflow, *cases.cases])
        problem = AdaptationProblem(workflow.graph, library, set(broken) & library.resources)
        costs.append(find_cheapest_traversal_cost(problem))
        if costs[-1] is None:
            with pytest.raises(Unadaptable):
                find_optimal_edits(problem)
            continue
        assert sum(edit.cost for edit in find_optimal_edits(problem)) == costs[-1]
        data = adapt(path, cases, broken).adapted.document.data
        oracle.assert_executable(data, broken)
        oracle.assert_valid_diagram(data)
    assert len(set(costs)) > 5


def test_adapted_cases_satisfy_the_oracle(cases):
    solved = 0
    for case in cases.cases:
        for broken in combinations(["mm_1", "mm_2", "ov_1", "vgr_2", "sm_1"], 2):
            try:
                data = adapt(case.document.file, cases, broken).adapted.document.data
            except Unadaptable:
                continue
            solved += 1
            oracle.assert_executable(data, broken)
            oracle.assert_valid_diagram(data)
            assert oracle.count_production_steps(data) == oracle.count_production_steps(
                case.document.data
            )
    assert solved > 10


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (["mm_1"], "No task in the case base can replace `mm/mill on mm_1`"),
        (["wt_1"], "Without wt_1, no sequence of tasks .* reaches `mm/mill on mm_1`"),
        (["mm1"], "Did you mean `mm_1`"),
    ],
)
def test_failed_adaptation_names_its_cause(cases, broken, message):
    with pytest.raises(ModelError, match=message):
        adapt(cases.directory / "first-floor.bpmn", cases, broken)


def test_adaptation_fails_if_the_final_position_is_unreachable(cases, write_workflow):
    path = write_workflow(
        build_task("burn", "ov_1", size="large"), build_transport("vgr_1", "ov_1", "shelf")
    )
    with pytest.raises(Unadaptable, match="leaves the piece at shelf_pos"):
        adapt(path, cases, ["vgr_1"])


def test_branches_keep_their_different_final_states(cases, write_workflow):
    choice = (
        "exclusive",
        [build_transport("vgr_1", "ov_1", "dock")],
        [build_transport("vgr_1", "ov_1", "shelf")],
    )
    result = adapt(
        write_workflow(build_task("burn", "ov_1", size="large"), choice), cases, ["ov_1"]
    )
    graph = result.adapted.graph
    assert [data.state for data in graph.data_after[graph.nodes[-1]]["piece"]] == [
        "dock_pos",
        "shelf_pos",
    ]


def test_placeholder_gets_no_guessed_parameters(cases, write_workflow):
    drill = build_milling("drill", 2, quantity=1)
    drill["inner_xml"] = (
        drill["inner_xml"].split("http:")[0] + "TO_BE_SET<" + drill["inner_xml"].split("=1<")[1]
    )
    with pytest.raises(Unadaptable, match="replace `MM_2_Drill`"):
        adapt(write_workflow(drill), cases)


def test_custom_task_names_and_tasks_without_a_service_call_are_preserved(cases, write_workflow):
    drill = build_milling("drill", 1, name="Drill holes in mm_1", size=3)
    path = write_workflow(
        build_task("transport", "hw_1", "hw_1", "mm_1_initial"),
        build_recipe_task("Sign the form"),
        drill,
    )
    data = adapt(path, cases, ["mm_1"]).adapted.document.data
    assert b'name="Drill holes in mm_2"' in data and b'name="Sign the form"' in data


def test_race_between_parallel_branches_is_rejected(cases, write_workflow):
    path = write_workflow(
        ("parallel", [build_task("burn", "ov_1")], [build_task("temper", "ov_1")])
    )
    with pytest.raises(Unadaptable, match="NoRace"):
        adapt(path, cases)


def test_nothing_is_added_between_a_gateway_and_its_events(cases, write_workflow):
    branches = [
        [build_message_event(name), build_task("burn", "ov_2", size=name)]
        for name in ("Go", "Hurry")
    ]
    path = write_workflow(build_task("burn", "ov_1", size="large"), ("eventBased", *branches))
    result = adapt(path, cases)
    assert [change.operation for change in result.changes] == ["replace", "replace"]


def test_recipe_domain_is_defined_by_its_model_alone(models):
    directory = models / "recipes"
    cases = CaseBase.read(directory / "cases", directory / "recipes.use")
    result = adapt(directory / "pasta.bpmn", cases, ["butter"])
    assert {change.new for change in result.changes} == {
        "Heat the pan",
        "Pour in oil",
        "Fry the onions in oil",
    }
    assert b"butter" not in result.adapted.document.data
    with pytest.raises(Unadaptable, match="Toss with cream"):
        adapt(directory / "pasta.bpmn", cases, ["cream"])


def test_workflow_invariant_of_a_domain_is_enforced(models, tmp_path):
    directory = models / "recipes"
    text = (directory / "recipes.use").read_text().replace("../", f"{models.as_posix()}/")
    (tmp_path / "short.use").write_text(text + "context Recipe inv Short: nodes->size() <= 9")
    with pytest.raises(Unadaptable, match="Recipe::Short"):
        adapt(
            directory / "pasta.bpmn",
            CaseBase.read(directory / "cases", tmp_path / "short.use"),
            ["butter"],
        )


def test_query_steps_are_merged_into_the_retrieved_case(models, cases):
    result = answer(models / "workflows" / "query.bpmn", cases, ["mm_1"])
    assert result.source.name == "first-floor.bpmn"
    assert result.adapted.graph.steps == [
        "hbw/unload",
        "hbw/store_empty_bucket",
        "ov/burn(size=small)",
        "mm/drill(quantity=2, size=10)",
        "sm/sort",
    ]
    oracle.assert_executable(result.adapted.document.data, {"mm_1"})


def test_case_as_query_retrieves_itself(cases):
    for case in cases.cases:
        result = answer(case.document.file, cases)
        assert (result.source, result.changes) == (case, [])
        assert result.retrieved.similarity == pytest.approx(1)


def test_query_with_a_block_that_no_case_has_is_adapted_itself(cases, write_workflow):
    choice = "exclusive", [build_milling("deburr", 1)], [build_milling("drill", 1, size=3)]
    path = write_workflow(
        build_task("burn", "ov_1", size="large"), choice, *build_sorting(1, "dock")
    )
    result = answer(path, cases)
    assert result.retrieved is None
    assert [change.new for change in result.changes] == [
        "wt/pick_up_and_transport on wt_1, ov_1_pos -> mm_1_initial_pos"
    ]


def test_choice_is_only_taken_from_a_case_with_the_same_conditions(cases, write_workflow):
    text = build_bpmn(("exclusive", [build_milling("deburr", 1)], [build_milling("mill", 1)]))
    rough, smooth = (
        text.replace('id="Flow_2"', f'id="Flow_2" name="{n}"') for n in ("rough", "smooth")
    )
    case_base = CaseBase(cases.domain, [Workflow.read_file(write_workflow(rough), cases.domain)])
    assert answer(write_workflow(rough), case_base).retrieved
    assert not answer(write_workflow(smooth), case_base).retrieved


def test_trier_workflow_as_query_keeps_its_product_changes(trier_cases):
    for query in trier_cases.cases[::4]:
        others = CaseBase(
            trier_cases.domain, [case for case in trier_cases.cases if case is not query]
        )
        result = answer(query.document.file, others)
        product_changes = [
            [
                node.semantics.purpose
                for node in workflow.graph.nodes
                if node.semantics.changes_product
            ]
            for workflow in (query, result.adapted)
        ]
        assert product_changes[0] == product_changes[1]
        oracle.assert_executable(result.adapted.document.data, ())
        oracle.assert_valid_diagram(result.adapted.document.data)


def test_query_without_a_production_step_is_rejected(cases, write_workflow):
    with pytest.raises(ModelError, match="has no production step"):
        answer(write_workflow(build_transport("vgr_1", "ov_1", "dock")), cases)


def test_transports_into_a_broken_machine_are_deleted(cases, write_workflow):
    detour = (
        build_transport("wt_1", "ov_1", "mm_1_initial"),
        build_transport("wt_1", "mm_1_initial", "ov_1"),
    )
    result = adapt(
        write_workflow(build_task("burn", "ov_1"), *detour, build_task("temper", "ov_1")),
        cases,
        ["mm_1"],
    )
    assert [change.operation for change in result.changes] == ["delete", "delete"]


def test_replaced_step_keeps_its_template_and_gets_a_name_if_it_had_none(cases, write_workflow):
    burn = build_task("burn", "ov_1") | {"attributes": {"camunda:modelerTemplate": "oven"}}
    data = adapt(
        write_workflow(burn, build_transport("vgr_1", "ov_1", "dock")), cases, ["ov_1"]
    ).adapted.document.data
    assert b'camunda:modelerTemplate="oven" name="OV_2_Burn"' in data


def test_query_need_not_name_machines(cases, write_workflow):
    drill = build_task("drill", "mm_1", name="Drill", quantity=1, size=3)
    drill["inner_xml"] = drill["inner_xml"].replace("resource=mm_1&amp;", "")
    result = answer(write_workflow(drill), cases)
    assert "mm/drill(quantity=1, size=3)" in result.adapted.graph.steps
    oracle.assert_executable(result.adapted.document.data, ())
