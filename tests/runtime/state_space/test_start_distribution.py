"""Where episodes start, in the environment and in the solver."""

from collections import Counter

import pytest
from runtime.solver.mazes import TASKS, Maze

from umlrl import ModelError
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.solver import solve
from umlrl.runtime.state_space import start_builder

DIAL = """
@Task({task})
model Dial
class Dial
attributes
  @Range(min="0", max="5") @Reconfigurable() x : Integer init: {first};
operations
  {operation}
end
constraints
context Dial @Goal() inv Low: x < 2
"""
SLIP = '@Event(probability="0.1") slip() begin self.x := 3 end'
SPIN = '@Start() @Draw(to="choice(Sequence{1, 4}, Sequence{1, 3})") spin(to : Integer)'
SPIN += " begin self.x := to end"


def format_dial_model(task="", first=0, operation=""):
    return DIAL.format(task=task or 'horizon="9"', first=first, operation=operation)


def sample_start_frequencies(plant, name, count=1000):
    env, frequencies = Environment(plant, compiled=False), Counter()
    env.reset(seed=0)
    for _ in range(count):
        env.reset()
        frequencies[env.state[name]] += 1 / count
    return frequencies


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (format_dial_model('until="horizon"', operation=SLIP), "instance"),
        (format_dial_model(operation=SPIN), "instance"),
        (format_dial_model(first=4, operation=SLIP), "instance"),
        (format_dial_model(operation=SLIP), "triggered"),
        (format_dial_model(), "random"),
    ],
)
def test_default_start_kind_follows_model(compile_model, text, kind):
    assert compile_model(text).metadata.task.start == kind


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.start)
def test_start_states_are_uniform(mazes, task):
    for maze, plant in mazes(task, 4):
        expected = dict.fromkeys(maze.starts, 1 / len(maze.starts))
        assert sample_start_frequencies(plant, "w.x", 400) == pytest.approx(expected, abs=0.08)


def test_start_operations_weight_start_states(compile_model):
    plant = compile_model(format_dial_model(operation=SPIN))
    assert sample_start_frequencies(plant, "dial.x") == pytest.approx({1: 0.25, 4: 0.75}, abs=0.05)
    from_four = -1 - 0.99 + 0.99**2 * 10
    assert solve(plant).mean_value == pytest.approx(0.25 * 10 + 0.75 * from_four)


@pytest.mark.parametrize("task", TASKS[:2], ids=lambda task: task.start)
def test_missing_start_state_raises(mazes, task):
    [(maze, plant), *_] = mazes(task, 4)
    always_safe = plant.with_parameters({name: True for name in maze.parameters if "safe" in name})
    for function in (solve, lambda plant: Environment(plant).reset()):
        with pytest.raises(ModelError, match="no state to start from"):
            function(always_safe)


def test_large_triggered_set_is_sampled(mazes, monkeypatch):
    monkeypatch.setattr(start_builder, "MAX_ENUMERATED_NODES", 1)
    monkeypatch.setattr(start_builder, "MAX_SAMPLED_STATES", 2000)
    [(_, plant), *_] = mazes(TASKS[0], 4)
    for maze in (Maze(TASKS[0], seed) for seed in range(1000, 1006)):
        if maze.starts:
            assert (
                sorted(sample_start_frequencies(plant.with_parameters(maze.parameters), "w.x", 200))
                == maze.starts
            )
