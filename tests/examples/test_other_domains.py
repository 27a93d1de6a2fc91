"""Three plants that are unlike the examples, each against a direct answer."""

import math
from itertools import product
from pathlib import Path

import pytest
from examples.exact import compute_optimal_values

import umlrl

OTHERS = Path(__file__).with_name("others")


def test_lift_values_match_value_iteration():
    arrival_probabilities = [1 - math.exp(-rate) for rate in (0.3, 0.05, 0.05, 0.05, 0.05)]

    def list_outcomes(waiting, lifts, reward):
        for arrivals in product((0, 1), repeat=5):
            probability = math.prod(
                p if new else 1 - p for p, new in zip(arrival_probabilities, arrivals, strict=True)
            )
            queues = tuple(min(2, n + new) for n, new in zip(waiting, arrivals, strict=True))
            yield probability, (queues, lifts), reward - sum(queues)

    def list_choices(state):
        waiting, lifts = state
        yield list_outcomes(waiting, lifts, 0)
        for i, at in enumerate(lifts):
            for to in {at - 1, at + 1}.intersection(range(5)) - set(lifts):
                yield list_outcomes(waiting, (to, lifts[1]) if i == 0 else (lifts[0], to), 0)
            if waiting[at]:
                yield list_outcomes((*waiting[:at], 0, *waiting[at + 1 :]), lifts, 2 * waiting[at])

    start = ((0,) * 5, (0, 4))
    values, solution = (
        compute_optimal_values(start, list_choices, 0.95),
        umlrl.solve(OTHERS / "lifts.use"),
    )
    assert solution.n_states == len(values)
    assert solution.value(solution.plant.instance_state) == pytest.approx(values[start], abs=1e-5)


def test_platelet_values_match_value_iteration():
    def list_choices(shelves):
        for order in range(7):
            outcomes = []
            for demand in range(30):
                unmet, stock = demand, list(shelves)
                for age in (2, 1, 0):
                    stock[age], unmet = max(0, stock[age] - unmet), max(0, unmet - stock[age])
                probability = math.exp(-2.5) * 2.5**demand / math.factorial(demand)
                outcomes.append(
                    (probability, (order, *stock[:2]), -order - 10 * unmet - 3 * stock[2])
                )
            yield outcomes

    values = compute_optimal_values((0, 0, 0), list_choices, 0.95)
    solution = umlrl.solve(OTHERS / "platelets.use")
    for (fresh, second, third), value in values.items():
        state = {"fresh.units": fresh, "day2.units": second, "day3.units": third}
        assert solution.value(state) == pytest.approx(value, abs=1e-4)


def test_feeder_mask_never_connects_both_sources():
    env = umlrl.make(OTHERS / "feeder.use", compiled=False)
    for closed in product((False, True), repeat=5):
        state = {f"l{i}.closed": item for i, item in enumerate(closed, 1)}
        _, info = env.reset(options={"state": state})
        masked = [n for n, on in zip(env.action_names, info["action_mask"], strict=True) if not on]
        last_open = [f"l{closed.index(False) + 1}.closed.set(true)"] if sum(closed) == 4 else []
        assert masked == last_open
        assert any("Fed" in item for item in info["failing"]) == (sum(closed) < 4)
