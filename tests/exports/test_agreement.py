"""One controller: what runs, what is exported and what is verified agree, on random models.

For a longer search, set UMLRL_AGREEMENT_SEEDS to a range of seeds, such as 0:40.
"""

import functools
import os
from collections import defaultdict

import pytest
from exports import matiec
from exports.random_plants import HORIZON, RandomPlant, freeze_state
from exports.runners import load_controller

from umlrl import ModelError
from umlrl.codegen.packaging.loader import import_plant
from umlrl.exports.exporter import export_policy
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime import agents
from umlrl.runtime.control import Controller
from umlrl.runtime.solver import solve
from umlrl.runtime.verification.verifier import verify

SEED_RANGE = os.environ.get("UMLRL_AGREEMENT_SEEDS")
SEEDS = range(*map(int, SEED_RANGE.split(":"))) if SEED_RANGE else (0, 3, 5, 6)
"""By default, every pair of the features that a seed selects occurs in some model."""
VARIANT_COUNT = 8
STOPPED = (None, "stopped")


def compile_model(text, path):
    path.write_text(text)
    build = build_model(ModelSource(path))
    build.diagnostics.raise_errors()
    return build, import_plant(build.get_compilation())


def query_controller(model, plant, policy, states):
    """Return the decisions for `states`, and for all that follow from them by those decisions."""
    controller, decisions = Controller(plant, policy=policy), {}
    pending = [freeze_state(state) for state in states]
    for key in pending:
        if key not in decisions:
            action, _ = decisions[key] = tuple(controller.decide(dict(key))[:2])
            if action:
                pending += model.list_successors(dict(key), action, plant.parameters)
    return decisions


def assert_exports_agree(build, plant, policy, decisions, runners, directory):
    def write_text(language):
        return export_policy(build, plant, language, policy).text

    if set(decisions.values()) == {STOPPED}:
        with pytest.raises(ModelError, match="No state has an action"):
            write_text("python")
        return
    for runner in runners:
        export = load_controller(runner, write_text, plant.metadata, directory)
        assert {key: tuple(export.decide(dict(key))) for key in decisions} == decisions, runner


@functools.cache
def get_valid_actions(plant, key):
    state = plant.create_state()
    state.set_variables(dict(key), from_instance=True)
    plant.steps.evaluate_state(state)
    return {name for name, flag in zip(plant.metadata.actions, state.mask, strict=True) if flag}


def compute_endings(model, plant, decisions, starts):
    """Return the probability of each ending, and the mean steps, under `decisions`.

    A stopped plant waits. Where `noAction` is not valid, the ending is "stopped".
    """
    totals, running, parameters = defaultdict(float), starts, plant.parameters
    for _ in range(HORIZON):
        earlier, running = running, defaultdict(float)
        for key, probability in earlier.items():
            valid_actions = get_valid_actions(plant, key)
            if decisions[key] == STOPPED and "noAction" not in valid_actions:
                totals["stopped" if valid_actions else "failure"] += probability
                continue
            action = decisions[key][0] or "noAction"
            totals["steps"] += probability
            for after, step_probability in model.list_successors(
                dict(key), action, parameters
            ).items():
                is_success = model.until == "safe" and model.is_safe(dict(after), parameters)
                if dict(after)["p.burst"] or not (is_success or get_valid_actions(plant, after)):
                    totals["failure"] += probability * step_probability
                elif is_success:
                    totals["success"] += probability * step_probability
                else:
                    running[after] += probability * step_probability
    return totals | {"truncated": sum(running.values())}


def get_endings(verification):
    names = ("success", "failure", "truncated", "stopped", "steps")
    return {name: getattr(verification.controller, name) for name in names}


def assert_endings_match(endings, expected):
    for name, value in endings.items():
        assert value == pytest.approx(expected[name], abs=1e-9), name


@pytest.mark.parametrize("seed", SEEDS)
def test_controller_exports_and_verify_agree(seed, tmp_path):
    model = RandomPlant(seed)
    build, base_plant = compile_model(model.write_model(), tmp_path / "model.use")
    for variant in range(VARIANT_COUNT):
        parameters, is_shielded, is_trained = model.draw_parameters(), variant & 1, variant & 2
        print(f"variant {variant}: {parameters}")
        plant = base_plant.with_parameters(parameters).with_shield(bool(is_shielded))
        policy = agents.train(plant, seed=variant, steps=300) if is_trained else None
        solution = solve(plant)
        states = list(solution.states())
        decisions = query_controller(model, plant, policy, states)
        for key, (action, status) in decisions.items():
            assert action in {None, "noAction", *get_valid_actions(plant, key)}
            if status != "stopped":
                assert (status == "monitoring") == model.is_safe(dict(key), parameters)

        # Structured Text takes seconds to load, so each model has it in one variant.
        st_runners = ["matiec" if matiec.COMPILER else "blark"] * (variant == seed % VARIANT_COUNT)
        runners = ["python", "c", *st_runners]
        assert_exports_agree(build, plant, policy, decisions, runners, tmp_path)

        weights = solution.graph.get_column("start_weight")[solution.graph.is_state].tolist()
        starts = {
            freeze_state(state): weight
            for state, weight in zip(states, weights, strict=True)
            if weight
        }
        endings = get_endings(verify(plant, policy))
        assert_endings_match(endings, compute_endings(model, plant, decisions, starts))


@pytest.mark.parametrize("seed", SEEDS if SEED_RANGE else SEEDS[2:])
def test_declaration_order_changes_no_decision_value_or_risk(seed, tmp_path):
    model = RandomPlant(seed)
    _, base_plant = compile_model(model.write_model(), tmp_path / "model.use")
    _, reordered_base = compile_model(model.write_model(is_reordered=True), tmp_path / "other.use")
    for _ in range(VARIANT_COUNT):
        print(parameters := model.draw_parameters())
        plant, reordered = (
            base.with_parameters(parameters) for base in (base_plant, reordered_base)
        )
        solution = solve(plant)
        states = list(solution.states())
        # Each controller enumerates from the first state that it is given, so that differs too.
        decisions = query_controller(model, plant, None, states)
        assert query_controller(model, reordered, None, states[::-1]) == decisions
        endings = get_endings(verify(plant))
        assert get_endings(verify(reordered)) == pytest.approx(endings, abs=1e-9)
        values = list(map(solution.value, states))
        assert list(map(solve(reordered).value, states)) == pytest.approx(values, abs=1e-5)
