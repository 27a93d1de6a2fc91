"""Models whose states cannot be enumerated, because they are too many or have Reals."""

import random

import pytest
from runtime.control.cases import FUSE, PUMPS, build_box_state, build_pump_instance, run_until_safe

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.control import route_search, simulation_learner
from umlrl.runtime.decisions import table

TANK = """
@Task(start="instance", until="safe", discount="0.9")
model Tank
class Tank
attributes
  @Range(min="0", max="10", edge="clip", bins="10")
  level : Real init: 0.5;
operations
  @Draw(litres="normal(1.0, 0.1)")
  fill(litres : Real) begin self.level := self.level + litres end
    pre: level >= 0.25
end
constraints
context Tank @Goal() inv Full: level >= 5
"""


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(table, "MAX_NODES", 100_000)
    monkeypatch.setattr(simulation_learner, "TRAINING_STEPS", 50_000)
    monkeypatch.setattr(
        route_search,
        "SEARCH_ROUNDS",
        tuple((cost, 100_000) for cost, _ in route_search.SEARCH_ROUNDS),
    )


@pytest.fixture
def hall(model_file):
    """Twenty pumps, with 3**20 reachable states, and a state in which six have tripped."""
    script, safe = build_pump_instance(20)
    return model_file(PUMPS, script), safe | {f"p{index}.phase": "tripped" for index in range(6)}


def test_large_model_recovers_by_shortest_path_and_stores_answers(hall, tmp_path):
    path, tripped = hall
    no_trips = {f"p{index}.tripChance": 0.0 for index in range(20)}
    controller = umlrl.Controller(path, tmp_path / "k.db", parameters=no_trips)
    assert len(run_until_safe(controller, path, tripped, parameters=no_trips)) == 12
    assert not controller.decide(tripped).proven
    reopened = umlrl.Controller(path, tmp_path / "k.db", parameters=no_trips)
    assert reopened.decide(tripped).learning is None

    # With other probabilities, the same knowledge is only a warm start.
    edited = umlrl.Controller(path, tmp_path / "k.db")
    statistics = edited.decide(tripped).learning
    assert statistics.carried
    assert statistics.steps < simulation_learner.TRAINING_STEPS / 5
    assert run_until_safe(edited, path, tripped, seed=1).count("noAction") == 0


def test_current_policy_is_validated_and_stale_policy_is_measured(model_file):
    path = model_file(TANK)
    policy = umlrl.train(path, steps=20_000)
    decision = umlrl.Controller(path, policy=policy).decide({"tank.level": 0.5})
    assert (decision.action, decision.learning.steps) == ("tank.fill()", 0)
    path = model_file(TANK.replace("level >= 5", "level >= 4"))
    with pytest.warns(umlrl.ModelWarning, match="another version"):
        assert umlrl.Controller(path, policy=policy).step({"tank.level": 0.5}) == "tank.fill()"
    path = model_file(TANK.replace("level >= 5", "level >= 9"))
    with pytest.raises(umlrl.ModelError, match="It is refused"):
        umlrl.Controller(path, policy=policy)


def test_stop_is_proven_only_after_exhaustive_search(hall, tmp_path):
    path, tripped = hall
    shut, seized = tripped | {"hall.open": False}, tripped | {"p9.phase": "seized"}
    controller = umlrl.Controller(path, tmp_path / "k.db")
    with pytest.raises(umlrl.NoSafeConfiguration, match="There may be one") as stop:
        controller.step(seized)
    assert not stop.value.proven
    with pytest.raises(umlrl.NoSafeConfiguration, match="can be reached") as stop:
        controller.step(shut)
    assert stop.value.proven
    [[count]] = controller.knowledge._database.connection.execute("SELECT count(*) FROM contexts")
    assert count == 1


def test_enumerable_region_is_solved_without_simulation(model_file):
    script, safe = build_pump_instance(3)
    path = model_file(PUMPS, script)
    controller, solution = umlrl.Controller(path), umlrl.solve(path)
    statistics = controller.decide(safe | {"p0.phase": "tripped"}).learning
    assert (statistics.steps, statistics.contexts) == (0, 2 * (3**3 - 1))
    for state in solution.states():
        if state | {"hall.open": True} != safe:
            decision = controller.decide(state)
            assert decision.learning is None
            assert decision.action == (solution.action(state) if state["hall.open"] else None)


def test_route_search_agrees_with_enumeration(model_file):
    path, verdicts = model_file(FUSE), set()
    for probability in (0.0, 0.1):
        plant = load_plant(path, parameters={"box.delivery": probability})
        for spares in range(3):
            state = plant.create_state()
            state.set_variables(build_box_state(spares), from_instance=True)
            controller = umlrl.Controller(path, parameters={"box.delivery": probability})
            is_recoverable = controller.decide(build_box_state(spares)).action is not None
            try:
                is_found = route_search.find_route(plant, state) is not None
            except route_search.NoRouteError:
                is_found = False
            assert is_found == is_recoverable == bool(probability or spares)
            verdicts.add(is_found)
    assert verdicts == {True, False}


def test_noisy_readings_share_bins_but_are_validated_individually(model_file):
    path, noise = model_file(TANK), random.Random(0)
    controller = umlrl.Controller(path)
    assert set(run_until_safe(controller, path, {"tank.level": 0.5})) == {"tank.fill()"}
    for _ in range(20):
        decision = controller.decide({"tank.level": noise.uniform(0.3, 4.9)})
        assert decision.action == "tank.fill()"
        assert decision.learning is None or decision.learning.steps == 0
    with pytest.raises(umlrl.NoSafeConfiguration) as stop:
        controller.step({"tank.level": 0.1})
    assert not stop.value.proven
