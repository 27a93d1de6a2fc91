"""models/plant6 with one machine, against a value iteration. All six are too many for a test."""

import pytest
from examples.exact import compute_optimal_values

import umlrl


def list_choices(state):
    status, blanks, pieces = state

    def complete_outcomes(*outcomes, reward=0):
        rest = 1 - sum(probability for probability, _ in outcomes)
        return [(probability, after, reward) for probability, after in (*outcomes, (rest, state))]

    broken = ("broken", blanks, pieces)
    if status == "empty" and blanks:
        yield complete_outcomes((0.9, ("busy", blanks - 1, pieces)), (0.1, broken))
    if status == "busy":
        yield complete_outcomes((0.7, ("finished", blanks, pieces)), (0.05, broken))
    if status == "finished" and pieces < 15:
        yield complete_outcomes((1, ("empty", blanks, pieces + 1)))
    if status == "broken":
        yield complete_outcomes((0.6, ("empty", blanks, pieces)))
    if blanks < 15:
        yield complete_outcomes((0.8, (status, blanks + 1, pieces)))
    if pieces:
        yield complete_outcomes((0.9, (status, blanks, pieces - 1)), reward=9)
    if pieces and blanks < 15:
        yield complete_outcomes((1, (status, blanks + 1, pieces - 1)))
    yield complete_outcomes(reward=0.1)


def test_values_with_the_first_machine_alone(models, tmp_path):
    directory, instance = models / "plant6", tmp_path / "one.soil"
    instance.write_text("\n".join((directory / "plant6.soil").read_text().splitlines()[:4]))
    values = compute_optimal_values(("empty", 0, 0), list_choices, 0.95)
    solution = umlrl.solve(directory / "plant6.use", instance)
    assert solution.n_states == len(values) == 4 * 16 * 16
    names = ("m0.status", "plant.blanks", "plant.pieces")
    actual = [solution.value(dict(zip(names, state, strict=True))) for state in values]
    assert actual == pytest.approx(list(values.values()), abs=1e-4)
