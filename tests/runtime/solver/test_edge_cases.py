"""Slowly converging returns, Reals, and models that cannot be enumerated."""

import pytest

from umlrl import ModelError
from umlrl.runtime.solver import solve
from umlrl.runtime.storage import memory
from umlrl.runtime.storage.errors import StateSpaceTooLargeError

BEARING = """
@Task(until="horizon", discount="1", step="1", failure="0")
model Bearing
class Bearing
attributes
  @Range(min="0", max="30") wear : Integer init: 0;
  @Parameter() probability : Real init: 0.5;
operations
  @Event(probability="self.probability") rub() begin self.wear := self.wear + 1 end
  @Failure() seized() : Boolean = wear = 30;
end
constraints
context Bearing::rub() pre: wear < 30
"""

VALVE = """
@Task(start="instance", discount="0.5")
model Valve
class Valve
attributes
  @Range(min="-1", max="1") @Reconfigurable(step="0.1") opening : Real init: 0.0;
end
constraints
context Valve @Goal() inv Open: opening > 0.25
"""

COUNTER = """
model Counter
class Counter
attributes
  count : Integer init: 0;
operations
  @Draw(noise="{draw}") @Reward(value="noise")
  add(noise : Real) begin self.count := self.count + 1 end
end
"""


@pytest.mark.parametrize("probability", [0.5, 1e-5])
def test_undiscounted_lifetime_is_exact(compile_model, probability):
    solution = solve(compile_model(BEARING).with_parameters({"bearing.probability": probability}))
    assert solution.value(solution.plant.instance_state) == pytest.approx(
        30 / probability - 1, rel=1e-7
    )


def test_nonterminating_undiscounted_reward_diverges(compile_model):
    with pytest.raises(ModelError, match="Set a discount below 1"):
        solve(compile_model(BEARING).with_parameters({"bearing.probability": 0.0}))


def test_stepped_real_is_matched_within_tolerance(compile_model):
    solution = solve(compile_model(VALVE), max_nodes=10_000)
    assert solution.n_states == 21
    assert solution.value(solution.plant.instance_state) == pytest.approx(-1 - 0.5 + 0.25 * 10)
    assert solution.value({"valve.opening": 0.3 - 0.1}) == pytest.approx(10)
    assert solution.action({"valve.opening": -0.7}) == "valve.opening.increase()"


def test_continuous_draw_is_rejected_by_name(compile_model):
    with pytest.raises(ModelError, match=r"(?s)cannot be enumerated.*Counter::add.*`train`"):
        solve(compile_model(COUNTER.format(draw="normal(0, 1)")))


def test_size_limit_errors_suggest_alternatives(compile_model, monkeypatch):
    plant = compile_model(COUNTER.format(draw="choice(Sequence{0.5, 1.5})"))
    hint = r"No @Range bounds counter\.count.*`train`.*deep agent"
    with pytest.raises(StateSpaceTooLargeError, match=rf"(?s)limit is 1,000 nodes.*{hint}"):
        solve(plant, max_nodes=1000)
    monkeypatch.setattr(memory, "MAX_TABLE_BYTES", 2**25)
    with pytest.raises(StateSpaceTooLargeError, match=rf"(?s)would fill more than.*{hint}"):
        solve(plant)


def test_container_limit_bounds_memory(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "CONTAINER_LIMIT_FILE", limit)
    limit.write_text("max\n")
    assert not memory.exceeds_memory_limit(2**26)
    limit.write_text(f"{2**26}\n")
    assert memory.exceeds_memory_limit(2**26)
