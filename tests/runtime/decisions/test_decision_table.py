"""The decision function on cases whose right answers are known, and against brute force."""

import itertools
import random
from unittest.mock import Mock, patch

import numpy as np
import pytest
from paths import SAFETY_CASES

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.decisions.table import build_decision_table
from umlrl.runtime.state_space.reachability import ReverseGraph

START = {"p.n": 0, "p.hot": False, "p.burst": False}
SHUT = {"v.open": False, "v.burst": False}


def read_case(name):
    return (SAFETY_CASES / f"{name}.use").read_text()


def list_kinds(verification):
    return [finding.kind for finding in verification.problems]


def test_overload_is_shed_although_the_rewards_prefer_more_load():
    path, state = SAFETY_CASES / "overload.use", {"feeder.load": 7}
    assert umlrl.solve(path).action(state) == "feeder.connectLoad()"
    assert umlrl.Controller(path).decide(state)[:2] == ("feeder.shedLoad()", "reconfiguring")


def test_long_chain_of_infeasible_improvements_takes_bounded_searches(model_file):
    path = model_file(read_case("overload").replace('max="9"', 'max="3000"'))
    with patch.object(
        ReverseGraph, "search_exists", autospec=True, side_effect=ReverseGraph.search_exists
    ) as search:
        assert umlrl.Controller(path).step({"feeder.load": 2000}) == "feeder.shedLoad()"
    assert search.call_count < 300


def test_recovery_that_is_worse_than_waiting_stops_with_its_reason():
    decision = umlrl.Controller(SAFETY_CASES / "gamble.use").decide(SHUT)
    assert (decision.action, decision.status, decision.proven) == (None, "stopped", True)
    assert "risk of failure" in decision.reason
    assert "too_risky" in list_kinds(umlrl.verify(SAFETY_CASES / "gamble.use"))


def test_costly_recovery_takes_the_least_risk_and_not_the_first_declared(model_file):
    # Waiting is worth -100, and either action costs 1000 more than its risk.
    text = read_case("gamble").replace("-100000", "-500")
    path = model_file(text.replace("  @Draw", '  @Reward(value="-1000") @Draw'))
    assert umlrl.solve(path).action(SHUT) == "noAction"
    assert umlrl.Controller(path).step(SHUT) == "v.ease()"


@pytest.mark.parametrize("shield", [False, True])
@pytest.mark.parametrize("idle", ["true", "false"])
def test_failure_after_a_success_is_found_and_avoided(model_file, shield, idle):
    path = model_file(read_case("after").replace("@Task(", f'@Task(idle="{idle}", '))
    state = START | {"p.explode.elapsed": 0}
    assert umlrl.Controller(path, shield=shield).step(state) == "p.slow()"
    assert ("fails_after_success" in list_kinds(umlrl.verify(path, shield=shield))) != shield
    env = umlrl.make(path, shield=shield)
    env.reset()
    assert env.action_masks()[env.action_names.index("p.fast()")] != shield


def test_verify_traces_the_failure_after_a_success():
    (finding,) = umlrl.verify(SAFETY_CASES / "after.use").problems
    assert [step.action for step in finding.trace.steps] == ["p.fast()", "noAction"]
    assert (finding.trace.ending, finding.reached_after) == ("failure", 1)


def test_violating_draw_is_not_rolled_back_and_stops_controller():
    env, overheated = umlrl.make(SAFETY_CASES / "draw.use"), []
    for seed in range(1000):
        env.reset(seed=seed)
        overheated.append("b.NeverOverheats" in env.step("b.blast()")[4]["failing"])
    # P(50 + N(60, 20) > 100) = 0.6915
    assert np.mean(overheated) == pytest.approx(0.6915, abs=0.045)
    controller = umlrl.Controller(SAFETY_CASES / "draw.use")
    for temperature in (50.0, 80.0):
        decision = controller.decide({"b.t": temperature, "b.warm": False})
        assert (decision.status, decision.proven) == ("stopped", False)
        assert "b.blast() breaks an invariant" in decision.reason


def test_enumerable_unbounded_draw_is_taken_only_where_it_rarely_breaks_an_invariant(model_file):
    path = model_file("""@Task(start="instance") model M class B
        attributes @Range(min="0", max="40", edge="clip") t : Integer init: 0
          warm : Boolean init: false
        operations @Draw(x="poisson(2)") blast(x : Integer) pre: not warm
          post: t = t@pre + x and warm
        end constraints context B inv Cool: t <= 10  @Goal() inv Warm: warm""")
    controller = umlrl.Controller(path)
    # P(poisson(2) > 8) = 0.0002, and P(poisson(2) > 3) = 0.14.
    assert controller.step({"b.t": 2, "b.warm": False}) == "b.blast()"
    decision = controller.decide({"b.t": 7, "b.warm": False})
    assert (decision.action, decision.proven) == (None, True)
    assert "breaks an invariant in over 1%" in decision.reason


def write_feeder(model_file, operations=""):
    text = read_case("feeder").replace("@Goal()", '@Goal(weight="load * priority")')
    text = text.replace("  closeSwitch()", f"{operations}  closeSwitch()")
    return model_file(text, (SAFETY_CASES / "feeder7.soil").read_text())


def restore_feeder(path, line, knowledge=None):
    """Fault `line`, follow the controller until it waits, and return its decisions."""
    env, controller = umlrl.make(path, compiled=False), umlrl.Controller(path, knowledge)
    env.reset(seed=0, options={"state": {f"{line}.faulted": True}})
    decisions = [controller.decide(env.state)]
    while decisions[-1].action != "noAction":
        env.step(decisions[-1].action)
        decisions.append(controller.decide(env.state))
    return decisions


@pytest.mark.parametrize(
    "operations", ["", '  @Event(probability="0.001") repair() pre: faulted post: not faulted\n']
)
def test_faulted_spur_is_isolated_and_the_rest_is_served(model_file, tmp_path, operations):
    path = write_feeder(model_file, operations)
    for _ in ("solved", "recalled"):
        decisions = restore_feeder(path, "l3_5", tmp_path / "feeder.db")
        assert [decision.action for decision in decisions] == ["l3_5.openSwitch()", "noAction"]
        assert {decision.status for decision in decisions} == {"degraded"}
        assert decisions[-1].failing == ("b5.Served",)
    assert decisions[0].learning is None


def test_degraded_feeder_serves_the_greatest_weight(model_file):
    # Source b2 has 9 units for b6 (4), b7 (2), b4 (3, priority 10), b3 (2) and b5 (1), in a line.
    decisions = restore_feeder(write_feeder(model_file), "l1_3")
    assert decisions[-1].failing == ("b3.Served", "b5.Served")
    assert len(decisions) == 4


def test_degraded_plant_restores_a_mandatory_goal_before_a_soft_one():
    state = {"p1.state": "tripped", "p2.state": "off", "hall.heat": 0}
    state |= {"db.powered": False, "web.powered": True, "batch.powered": False}
    decision = umlrl.Controller(SAFETY_CASES / "cooling.use").decide(state)
    assert decision[:2] == ("p2.start()", "degraded")


def test_policy_is_followed_where_it_leads_to_states_that_prefer_to_wait(model_file):
    path = model_file("""@Task(start="instance", step="0", success="0") model M class P
        attributes @Range(min="0", max="2") n : Integer init: 2 operations
        @Reward(value="-5") jump() pre: n = 2 post: n = 0
        @Reward(value="-50") walk() pre: n > 0 post: n = n@pre - 1
        end constraints context P @Goal() inv Home: n = 0""")
    policy = Mock(action=lambda state: "p.walk()" if state["p.n"] == 2 else "unknown")
    table = build_decision_table(load_plant(path), policy)
    assert table.action_names[table.actions[0]] == "p.walk()"


def test_failure_cheaper_than_continuing_is_reported(model_file):
    # An unsafe step costs 10, and about 4 in 10 are unsafe: going on is worth about -400.
    assert "seeks_failure" in list_kinds(umlrl.verify(SAFETY_CASES / "cooling.use"))
    text, instance = read_case("cooling"), (SAFETY_CASES / "cooling.soil").read_text()
    path = model_file(text.replace('failure="-200"', 'failure="-2000"'), instance)
    assert "seeks_failure" not in list_kinds(umlrl.verify(path))


def test_goal_without_weight_stays_mandatory():
    path, instance = SAFETY_CASES / "feeder.use", SAFETY_CASES / "feeder7.soil"
    env = umlrl.make(path, instance)
    env.reset(options={"state": {"l3_5.faulted": True}})
    assert umlrl.Controller(path, instance=instance).decide(env.state).status == "stopped"


def test_plant_that_is_too_large_to_enumerate_degrades_too(model_file, monkeypatch):
    monkeypatch.setattr("umlrl.runtime.decisions.table.MAX_NODES", 2)
    decisions = restore_feeder(write_feeder(model_file), "l3_5")
    assert [decision[:2] for decision in decisions] == [
        ("l3_5.openSwitch()", "degraded"),
        ("noAction", "degraded"),
    ]
    assert not decisions[0].proven


STATE_COUNT, DISCOUNT = 5, 0.9


def sample_transitions(rng):
    """For each action and triggered state: two successors, the first's probability, a reward."""
    return {
        name: [
            (*rng.choices(range(STATE_COUNT), k=2), rng.choice([0.5, 0.9]), -rng.randrange(60))
            for _ in range(1, STATE_COUNT)
        ]
        for name in "abc"
    }


def write_model(transitions):
    def format_at(rows, column):
        return f"Sequence{{{', '.join(str(row[column]) for row in rows)}}}->at(n.max(1))"

    operations = "".join(
        f'@Reward(value="{format_at(rows, 3)}") @Draw(first="bernoulli({format_at(rows, 2)})") '
        f"{name}(first : Boolean) begin self.n := if first then {format_at(rows, 0)} "
        f"else {format_at(rows, 1)} endif end pre: n > 0\n".replace("at(n.", "at(self.n.")
        for name, rows in transitions.items()
    )
    return f"""@Task(start="instance", discount="{DISCOUNT}") model M class P attributes
        @Range(min="0", max="{STATE_COUNT - 1}") n : Integer init: 1 operations {operations} end
        constraints context P @Goal() inv Home: n = 0"""


def evaluate_choices(transitions, names):
    """Return the values of the triggered states under `names`, and which can reach state 0."""
    matrix, rewards = np.zeros((STATE_COUNT, STATE_COUNT)), np.zeros(STATE_COUNT)
    for state, name in enumerate(names, 1):
        first, second, probability, reward = (
            transitions[name][state - 1] if name else (state, 0, 1, 0)
        )
        matrix[state, first] += probability
        matrix[state, second] += 1 - probability
        rewards[state] = reward + 11 * matrix[state, 0] - 1
    values = np.linalg.solve(np.eye(STATE_COUNT) - DISCOUNT * matrix, rewards)
    return values[1:], np.linalg.matrix_power(np.eye(STATE_COUNT) + matrix, STATE_COUNT)[1:, 0] > 0


@pytest.mark.parametrize("seed", range(6))
def test_no_single_recovery_preserving_change_is_better(model_file, seed):
    transitions = sample_transitions(random.Random(seed))
    path = model_file(write_model(transitions))
    # Each controller explores from another state, and all must agree with one that saw them all.
    states = [{"p.n": n} for n in range(1, STATE_COUNT)]
    actions = [umlrl.Controller(path).decide(state).action for state in states]
    controller = umlrl.Controller(path)
    assert [controller.decide(state).action for state in reversed(states)] == actions[::-1]
    names = [action and action[2] for action in actions]
    values, recovers = evaluate_choices(transitions, names)
    options = itertools.product("abc", repeat=len(names))
    recoverable = np.any([evaluate_choices(transitions, option)[1] for option in options], axis=0)
    assert list(recovers) == list(recoverable) == [name is not None for name in names]
    for index, name in itertools.product(np.flatnonzero(recovers), "abc"):
        others, still_recovers = evaluate_choices(
            transitions, [*names[:index], name, *names[index + 1 :]]
        )
        if list(still_recovers) == list(recovers):
            assert others[index] <= values[index] + 1e-5
