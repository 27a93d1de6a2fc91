"""Controllers are run, in each language, on every state and on every other combination."""

import itertools
import math
import random
from contextlib import suppress

import numpy as np
import pytest
from exports.runners import RUNNERS, load_controller

import umlrl
from umlrl.exports.controllers.decision_tree import induce_tree
from umlrl.exports.controllers.membership import build_membership_diagram
from umlrl.exports.controllers.writer import write_controller
from umlrl.exports.inputs import ControllerInput
from umlrl.runtime import agents
from umlrl.runtime.policies.policy import UnknownStateError

every_runner = pytest.mark.parametrize("runner", RUNNERS)
STOPPED = (None, "stopped")


def load_export(case, runner, directory, policy=None):
    def write_text(language):
        return write_controller(case.build_matrix(policy), language).text

    return load_controller(runner, write_text, case.metadata, directory)


def generate_value_combinations(case):
    """Yield every combination of values, with one more past each end of a range."""
    options = []
    for variable in case.metadata.variables:
        domain = variable.domain
        if domain.kind == "names":
            pick = itertools.permutations if domain.ordered else itertools.combinations
            values = [list(x) for n in range(len(domain.names) + 1) for x in pick(domain.names, n)]
        elif domain.kind == "name":
            values = [*domain.names, *[None] * domain.optional]
        elif domain.kind == "boolean":
            values = [False, True]
        elif domain.kind == "integer" and domain.low is not None:
            margin = not variable.name.endswith(".position")
            values = range(domain.low - margin, domain.high + 1 + margin)
        else:
            reached = sorted({state[variable.name] for state in case.states})
            values = [*reached, reached[0] + (0.05 if domain.kind == "real" else 1)]
        options.append(values)
    names = [variable.name for variable in case.metadata.variables]
    return (dict(zip(names, row, strict=True)) for row in itertools.product(*options))


@pytest.mark.parametrize(
    ("name", "runner"),
    # blark parses slowly, so it has only the model with every kind of variable.
    [
        ("depot", "blark"),
        *itertools.product(["depot", "autoclave", "festo"], ["python", "c", "matiec"]),
    ],
)
def test_export_equals_controller_in_reachable_states_and_stops_elsewhere(
    case, name, runner, tmp_path
):
    case = case(name)
    export = load_export(case, runner, tmp_path)
    if not hasattr(case, "expected"):
        controller = umlrl.Controller(case.path)
        known = {repr(state): controller.decide(state)[:2] for state in case.states}
        case.expected = [
            (state, known.pop(repr(state), STOPPED)) for state in generate_value_combinations(case)
        ]
        assert not known
    assert any(decision == STOPPED for _, decision in case.expected)
    assert [state for state, decision in case.expected if export.decide(state) != decision] == []
    assert [state for state, (action, _) in case.expected if export.action(state) != action] == []


def get_policy_action(policy, state):
    with suppress(UnknownStateError):
        return policy.action(state)
    return None


def test_partial_policy_is_completed_as_by_controller(case, tmp_path):
    case = case("festo")
    policy = agents.train(case.plant, seed=0, steps=1500)
    export = load_export(case, "python", tmp_path, policy)
    controller = umlrl.Controller(case.path, policy=policy)
    triggered = [state for state in case.states if not case.is_success(state)]
    assert sum(get_policy_action(policy, state) is None for state in triggered) > 500
    overruled_count = sum(
        export.action(state) not in (None, get_policy_action(policy, state)) for state in triggered
    )
    assert f"overrules the given policy in {overruled_count:,} states" in export.__doc__
    assert [
        state for state in case.states if export.decide(state) != controller.decide(state)[:2]
    ] == []


def test_custom_policy_is_followed_where_valid(case, tmp_path):
    class Eager:
        def action(self, state):
            return "autoclave.start()"

    case = case("autoclave")
    export = load_export(case, "python", tmp_path, Eager())
    for state in case.states:
        valid_actions = case.get_valid_actions(state)
        assert export.action(state) in (valid_actions & {"autoclave.start()"} or valid_actions)


@every_runner
def test_bin_bounds_are_exact_and_real_guard_is_input(case, runner, tmp_path):
    case = case("tank")
    policy = agents.train(case.plant, seed=0, steps=20_000)
    decisions = case.build_matrix(policy)
    assert [input_.subject for input_ in decisions.inputs if input_.kind == "permit"] == [
        "tank.fill()"
    ]
    export, rng = load_export(case, runner, tmp_path, policy), random.Random(0)
    edges = [*decisions.inputs[0].lows, *decisions.inputs[0].highs, *np.arange(13) / 10]
    levels = [math.nextafter(x, to) for x in edges for to in (-9, x, 9)]
    answers = set()
    for level in [*levels, *(rng.uniform(0, 1.2) for _ in range(100))]:
        for state in ({"tank.level": level, "tank.open": is_open} for is_open in (False, True)):
            if 0 <= level <= 1.2:
                answers.add(answer := export.action(state, case.get_valid_actions(state)))
                assert answer == get_policy_action(policy, state), state
                expected = (answer, "monitoring") if answer else STOPPED
                assert export.decide(state, case.get_valid_actions(state)) == expected
            else:
                assert export.action(state, case.metadata.actions) is None
    assert {"tank.fill()", "tank.open.set(true)"} <= answers
    for level in (math.nan, math.inf, -math.inf):
        state = {"tank.level": level, "tank.open": True}
        assert export.decide(state, case.metadata.actions) == STOPPED


KILN = """
@Task(until="{until}", start="instance", horizon="30", failure="-50")
model Kiln
class K
attributes
  @Range(min="0", max="10", edge="clip", bins="4") heat : Real init: 6.0
  @Reconfigurable() vented : Boolean init: false
operations
  @Event() @Draw(x="uniform(-0.5, 1.0)")
  drift(x : Real) begin self.heat := self.heat + if self.vented then -x else x endif end
  {failure}
end
constraints context K @Goal() inv Goal: {goal}
"""


def load_kiln(model_file, runner, directory, **parts):
    path = model_file(KILN.format(**parts))
    policy = umlrl.train(path, steps=5000)
    metadata = policy.plant.metadata
    return policy, load_controller(
        runner, lambda to: umlrl.export(path, to, policy), metadata, directory
    )


def test_table_export_computes_status_of_discrete_invariants(model_file, tmp_path):
    parts = {"until": "horizon", "failure": "", "goal": "vented"}
    policy, export = load_kiln(model_file, "python", tmp_path, **parts)
    for is_vented, status in ((False, "reconfiguring"), (True, "monitoring")):
        state = {"k.heat": 6.0, "k.vented": is_vented}
        assert export.decide(state) == (policy.action(state), status)


@every_runner
def test_caller_supplies_conditions_that_bins_do_not_determine(model_file, runner, tmp_path):
    failure = "@Failure() melted() : Boolean = heat > 7.2"
    parts = {"until": "safe", "failure": failure, "goal": "heat < 5.2"}
    policy, export = load_kiln(model_file, runner, tmp_path, **parts)
    action = policy.action({"k.heat": 6.0, "k.vented": False})
    # All three values are in one bin.
    expected = {5.1: ("noAction", "monitoring"), 6.0: (action, "reconfiguring"), 7.4: STOPPED}
    for heat, decision in expected.items():
        state = {"k.heat": heat, "k.vented": False}
        assert export.decide(state, safe=heat < 5.2, failed=heat > 7.2) == decision
    assert export.decide({"k.heat": 11.0, "k.vented": False}, safe=False, failed=False) == STOPPED


@pytest.mark.parametrize(
    "overrides",
    [
        {"END.if": "if"},
        {"END.if": ["IF"]},
        {"END.big": "5000000000"},
        {"END.big": 5000000000.5},
        {"END.big": math.inf},
        {"END.trim": None},
        {"END.trim": "0"},
        {"END.IF": "false"},
        {"END.liked": "p"},
        {"END.liked": ["q"]},
        {"END.liked": None},
        {"END.ranking": ["p", "p"]},
    ],
    ids=str,
)
def test_python_export_returns_none_for_malformed_state(case, overrides, tmp_path):
    case = case("depot")
    if not hasattr(case, "python"):
        case.python = load_export(case, "python", tmp_path).action
    state = case.states[0]
    assert case.python(state | {"END.trim": np.float32(0), "END.big": np.int64(5000000000)})
    assert case.python(state | overrides) is None
    assert case.python({name: state[name] for name in state if name not in overrides}) is None


@pytest.mark.parametrize("seed", range(12))
def test_tree_and_diagram_reproduce_random_table(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, size=rng.integers(1, 4))
    spans = [np.sort(rng.choice(7, size, replace=False)).tolist() for size in sizes]
    inputs = [ControllerInput(rng.choice(["integer", "name"]), None, "", x, x, x) for x in spans]
    table = {
        tuple(rng.integers(sizes).tolist()): rng.integers(3) for _ in range(rng.integers(1, 80))
    }
    levels = np.array(list(table)).T
    tree = induce_tree(inputs, levels, np.array([*table.values()]))
    rows = build_membership_diagram(inputs, levels)

    def evaluate_tree(tree, state):
        for test, branch in tree.branches:
            if eval(f"{state[test.input]} {test.operator} {test.level}"):
                return evaluate_tree(branch, state)
        return tree.answer

    def is_accepted(values, row=0):
        if not values or row < 0:
            return not values
        low, high, then, otherwise = rows[row]
        return is_accepted(
            *((values[1:], then) if low <= values[0] <= high else (values, otherwise))
        )

    assert {state: evaluate_tree(tree, state) for state in table} == table
    accepted = set(filter(is_accepted, itertools.product(range(-1, 8), repeat=len(sizes))))
    assert accepted == {tuple(x[i] for x, i in zip(spans, state, strict=True)) for state in table}


def test_long_chain_of_tests_is_flat():
    values = list(range(200))
    input_ = ControllerInput("name", None, "", values, values, values)
    tree = induce_tree([input_], np.array([values]), np.array(values) % 2)
    assert tree.leaf_count == 101
    assert not any(branch.branches for _, branch in tree.branches)
