"""Sampling rejects an oversized model early, and never one that would have fitted."""

import pytest

from umlrl.runtime.jit.engine import create_engine
from umlrl.runtime.state_space.exploration import explore_state_space
from umlrl.runtime.state_space.size_estimation import estimate_lower_bounds
from umlrl.runtime.storage.errors import StateSpaceTooLargeError

DIAL = """
@Task(until="horizon")
model Dial
class Dial
attributes
  n : Integer init: 0;
  @Parameter() size : Integer init: 1;
  @Parameter() base : Integer init: 1;
operations
  @Event(probability="1") @Draw(digit="uniform(1, self.base)") @Reward(value="1")
  turn(digit : Integer) begin self.n := (self.n * self.base + digit).mod(self.size) end
end
"""


def get_size_and_bound(plant, enumerated_count):
    graph = explore_state_space(plant)
    node_count, graph.table.size = graph.node_count, enumerated_count
    return node_count, max(estimate_lower_bounds(create_engine(plant), graph, 1 << 14))


@pytest.mark.parametrize("enumerated_count", [1, 300, 20_000])
def test_lower_bound_does_not_exceed_true_size(compile_model, festo, enumerated_count):
    # A chain has no repeats until walks overlap, and random digits spread evenly over all.
    dials = [
        compile_model(DIAL).with_parameters({"dial.size": 50_000, "dial.base": b}) for b in (1, 5)
    ]
    for plant in (festo, *dials):
        node_count, bound = get_size_and_bound(plant, enumerated_count)
        assert 0 < bound <= node_count
    assert bound > node_count / 5 or enumerated_count == 1


def test_oversized_model_is_rejected_early(compile_model):
    plant, sizes = compile_model(DIAL).with_parameters({"dial.size": 10**15, "dial.base": 5}), []
    with pytest.raises(StateSpaceTooLargeError, match="limit is 4,000,000 nodes"):
        explore_state_space(plant, 4_000_000, sizes.append)
    assert max(sizes) < 1_000_000
