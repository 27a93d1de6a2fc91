"""Rules are loaded with their model, and the interpreter evaluates them in every state."""

import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
from exports.runners import RuleRunner

from umlrl import Controller, ModelError
from umlrl.codegen.packaging.loader import import_plant
from umlrl.exports.decision_matrix import read_decision_table
from umlrl.exports.exporter import export_policy
from umlrl.exports.rules import decision_list, writer
from umlrl.exports.rules.writer import write_rules
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime import agents
from umlrl.runtime.core.state import EPISODE_FAILURE
from umlrl.runtime.decisions.table import build_decision_table
from umlrl.runtime.policies.policy import UnknownStateError


def load_rules(case, directory, policy=None, within=0.0):
    document = write_rules(case.build_matrix(policy), within=within)
    (directory / "rules.ocl").write_text(document.text, encoding="utf-8")
    return document, RuleRunner(case.path, directory / "rules.ocl")


class RulePolicy:
    """The rules' answers as a policy, for the solver to value."""

    def __init__(self, case, query_action):
        self.plant, actions = case.plant, case.metadata.actions
        answers, controller = [query_action(state) for state in case.states], Controller(case.path)
        for state, answer in zip(case.states, answers, strict=True):
            if controller.decide(state).status == "stopped":
                assert answer is None
            else:
                assert (
                    answer == "noAction"
                    if case.is_success(state)
                    else answer in case.get_valid_actions(state)
                )
        self.action_indices = [actions.index(name) if name in actions else 0 for name in answers]

    def select_actions(self, graph):
        actions = np.full(graph.node_count, -1)
        actions[graph.is_state] = self.action_indices
        return actions


@pytest.mark.parametrize("name", ["festo", "depot", "lake", "autoclave"])
def test_rules_take_a_best_action_in_every_state(case, name, tmp_path):
    case = case(name)
    document, rules = load_rules(case, tmp_path)
    graph, solution = case.solution.graph, case.solution
    taken = RulePolicy(case, rules.query_action).select_actions(graph)[graph.choice_nodes]
    is_taken = taken == np.asarray(graph.action)[: graph.choice_count]
    is_success = (graph.get_column("is_safe")[graph.choice_nodes] != 0) & (
        case.metadata.task.until == "safe"
    )
    is_acting = (graph.is_state) & (graph.get_column("termination") != EPISODE_FAILURE)
    assert solution.find_optimal_choices()[
        is_taken & ~is_success & is_acting[graph.choice_nodes]
    ].all()
    assert sum(rule.state_count for rule in document.rules) == solution.n_states
    assert len(document.rules) <= {"festo": 75, "depot": 40, "lake": 12, "autoclave": 4}[name]


def test_short_rule_list_is_near_optimal(case, tmp_path):
    case = case("festo")
    document, rules = load_rules(case, tmp_path, within=0.01)
    closeness = case.solution.mean_value_of(RulePolicy(case, rules.query_action)) / 7.146458
    assert len(document.rules) <= 22
    assert 0.99 <= closeness < 1
    assert float(re.search(r"keep (\S+)%", document.text)[1]) == pytest.approx(
        closeness * 100, abs=0.011
    )
    assert "dm1.oclIsInState(idle)" in document.text
    assert "let dm2 = self.drills->at(2) in" in document.text


def test_approximate_rules_do_not_cycle(case, tmp_path):
    case = case("lake")
    _, rules = load_rules(case, tmp_path, within=1.0)
    steps = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
    answers = {state["agent.tile"]: rules.query_action(state) for state in case.states}
    row = column = 0
    for _ in range(144):
        if (answer := answers[f"r{row}c{column}"]) != "noAction":
            row, column = np.clip(np.add((row, column), steps[answer[11:-1]]), 0, 11)
    assert (row, column) == (11, 11)


def test_exact_rules_equal_policy_across_several_queries(case, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_RULES_PER_QUERY", 7)
    case = case("lake")
    policy = agents.train(case.plant, seed=0, steps=400)
    document, rules = load_rules(case, tmp_path, policy)
    assert "self.policy2()" in document.text
    controller = Controller(case.path, policy=policy)
    expected = [controller.decide(state).action for state in case.states]
    assert None in expected
    assert [rules.query_action(state) for state in case.states] == expected


def test_rules_for_a_learned_policy_keep_its_value(case, tmp_path):
    case = case("festo")
    policy = agents.train(case.plant, seed=0, steps=1_000_000)
    document = write_rules(case.build_matrix(policy))
    (tmp_path / "rules.ocl").write_text(document.text)
    value = case.solution.mean_value_of(
        RulePolicy(case, RuleRunner(case.path, tmp_path / "rules.ocl").query_action)
    )
    assert value >= 0.99 * case.solution.mean_value_of(policy)
    assert len(document.rules) <= 30


def test_timers_and_histories_are_query_parameters(case, tmp_path):
    history, timer = "autoclave.Cycle.programme.history", "autoclave.afterHolding.elapsed"
    case = case("autoclave")

    class TimerPolicy:
        def action(self, state):
            acts = state[timer] == 2 or state[history] == "Holding"
            return sorted(case.get_valid_actions(state))[0 if acts else -1]

    _, rules = load_rules(case, tmp_path, TimerPolicy())
    for state in case.states:
        values = {
            name.replace(".", "_"): repr(x).replace("None", "null") for name, x in state.items()
        }
        call = re.sub(r"autoclave_\w+", lambda name, values=values: values[name[0]], rules.call)
        assert call != rules.call
        assert rules.query_action(state, call) == TimerPolicy().action(state)


def test_rules_match_binned_policy(case, tmp_path):
    case = case("tank")
    policy = agents.train(case.plant, seed=0, steps=20_000)
    _, rules = load_rules(case, tmp_path, policy)
    for level in (np.arange(121) / 100).tolist():
        for state in ({"tank.level": level, "tank.open": is_open} for is_open in (False, True)):
            call = rules.call.replace("valid_tank_fill", str(level < 0.7).lower())
            with suppress(UnknownStateError):
                assert policy.action(state) == rules.query_action(state, call)


def test_rules_handle_pooled_objects(case, tmp_path):
    case = case("repair")
    document, rules = load_rules(case, tmp_path)
    assert "Protected" in document.text
    assert len(document.rules) <= 70
    rules.session.execute("; ".join(f"new Breaker('breaker{n}')" for n in (1, 2, 3)))
    rules.objects, graph, solution = dict(rules.graph.objects_by_name), rules.graph, case.solution
    for state in case.states[::41]:
        for name in (key.removesuffix(".exists") for key in state if key.endswith(".exists")):
            if state[f"{name}.exists"] != (name in graph.objects_by_name):
                graph._set_object_presence(rules.objects[name], state[f"{name}.exists"])
        answer = rules.query_action(state)
        if case.is_success(state):
            assert answer == "noAction"
            continue
        assert answer in case.get_valid_actions(state)
        evaluated = case.evaluate_state(state)
        case.plant.steps.apply_action(evaluated, case.metadata.actions.index(answer))
        after = evaluated.read_values(case.metadata.variables)
        assert solution.value(state) == pytest.approx(
            -1 + (not case.is_success(after)) * solution.value(after)
        )


def test_user_ocl_is_preserved_and_export_is_idempotent(cli, models, tmp_path):
    shutil.copytree(models / "lake", tmp_path, dirs_exist_ok=True)
    user_ocl = "context Agent\n  def: policy() : String = 'mine'  -- no new line"
    (tmp_path / "lake.ocl").write_text(user_ocl)
    assert cli("export", "lake.use", "-o", "rules.ocl").exit_code == 0
    query = "Sequence{agent.policy(), agent.policy2().substring(1, 10)}"
    assert "'mine','agent.move'" in cli("eval", "lake.use", query, "--ocl", "rules.ocl").output
    again = cli("export", "lake.use", "--ocl", "rules.ocl", "--to", "ocl")
    assert again.output == (tmp_path / "rules.ocl").read_text()


def test_rules_initialize_undefined_attributes(cli, case):
    depot = case("depot").path
    cli("export", depot, "-o", "rules.ocl")
    assert cli("eval", depot, "@END.IF").output == "null : OclVoid\n"
    assert cli("eval", depot, "@END.IF", "--ocl", "rules.ocl").output == "false : Boolean\n"
    assert ": String" in cli("eval", depot, "@END.policy()", "--ocl", "rules.ocl").output


def test_rules_wait_where_an_action_would_do_no_better(model_file):
    path = model_file("""model M
        class A attributes on : Boolean init: false; hot : Boolean init: true
        operations
          start() post: on
          stop() post: not on
          @Event(probability="0.5") cool() pre: on post: not hot
        end
        constraints context A @Goal() inv: not hot""")
    compilation = build_model(ModelSource(path)).get_compilation()
    table = build_decision_table(import_plant(compilation))
    rules = write_rules(read_decision_table(compilation, table, is_optimal=True)).rules
    assert sorted(
        (rule.action, rule.state_count) for rule in rules if rule.action != "noAction"
    ) == [("a.start()", 1)]


def test_policy_for_another_model_is_rejected(case):
    with pytest.raises(ModelError, match="other variables or actions"):
        export_policy(
            case("tank").build, case("tank").plant, "ocl", case("autoclave").solution.policy()
        )


def test_exceeding_rule_limit_raises(case, monkeypatch):
    monkeypatch.setattr(decision_list, "MAX_RULES", 2)
    with pytest.raises(ModelError, match="up to 2 rules"):
        write_rules(case("autoclave").build_matrix())


def test_rules_shed_overload_despite_its_reward(case, tmp_path):
    _, rules = load_rules(case("overload"), tmp_path, within=1.0)
    assert {rules.query_action({"feeder.load": load}) for load in range(6, 10)} == {
        "feeder.shedLoad()"
    }


def test_approximate_rules_add_no_risk(model_file, tmp_path):
    # With `step` in every state there would be one rule less, at a cost of far under 1%.
    path = model_file("""@Task(start="instance", failure="-10") model M
        class A
        attributes
          @Range(min="0", max="4") n : Integer init: 0
          burst : Boolean init: false
        operations
          @Draw(bad="bernoulli(0.0001)")
          step(bad : Boolean) pre: n < 4 post: n = n@pre + 1 and burst = (bad and n@pre = 2)
          creep() pre: n = 2 post: n = 3
          @Failure() failed() : Boolean = burst
        end
        constraints context A @Goal() inv: n = 4""")
    build = build_model(ModelSource(path))
    text = export_policy(build, import_plant(build.get_compilation()), "ocl").text
    (tmp_path / "rules.ocl").write_text(text)
    rules = RuleRunner(path, tmp_path / "rules.ocl")
    assert rules.query_action({"a.n": 2, "a.burst": False}) == "a.creep()"
    assert rules.query_action({"a.n": 3, "a.burst": True}) is None
