"""`verify`, compared with brute force on random processes, and on models with known defects."""

import json
from dataclasses import asdict

import pytest
from click.testing import CliRunner
from runtime.solver import brute_force
from runtime.solver.mazes import TASKS

from umlrl import ModelError
from umlrl.api import load_plant
from umlrl.cli import main
from umlrl.runtime.control import Controller
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver import solve
from umlrl.runtime.verification.verifier import verify

PRESS = """
@Task(start="instance")
model Press
enum Stage { open, closed, jammed, serviced }
class Press
attributes
  stage : Stage init: Stage::open;
  @Range(min="0", max="3") force : Integer init: 0;
operations
  close() begin self.stage := Stage::closed end
  push() begin self.force := self.force + 1 end
  slam() begin self.stage := Stage::jammed end
  service() begin self.stage := Stage::serviced end
  look() begin end
end
constraints
context Press::close() pre isOpen: stage = Stage::open
context Press::push() pre isClosed: stage = Stage::closed
context Press::slam() pre isClosed: stage = Stage::closed
context Press::service() pre overloaded: force = 3
context Press
  inv Gentle: force <= 2
  inv Sane: force < 100 or stage = Stage::open
  @Goal() inv Pressed: force = 2 and stage = Stage::closed
"""


CONTROLLER_KINDS = ("too_risky", "seeks_failure")


def validate_trace(maze, trace):
    """Assert that `trace` is possible in `maze`, and return its positions."""
    positions = [trace.start["w.x"]]
    for step in trace.steps:
        x, y = positions[-1], step.changes.get("w.x", positions[-1])
        ending = next((name for name in ("success", "failure") if name in step.rewards), "")
        assert maze.steps[x][step.action].get((y, ending), 0) > 0
        assert step.failing == (() if y in maze.safe else ("w.Fine",))
        positions.append(y)
    return positions


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.start)
def test_findings_and_traces_match_brute_force(mazes, task):
    kinds = set()
    for maze, plant in mazes(task, 70, brute_force.is_small):
        findings = {finding.kind: finding for finding in verify(plant).findings if finding.trace}
        maze.add_waiting()
        findings = {
            kind: finding for kind, finding in findings.items() if kind not in CONTROLLER_KINDS
        }
        expected = {
            kind: positions
            for kind, positions in brute_force.find_expected_findings(maze).items()
            if positions
        }
        assert {k: f.count for k, f in findings.items()} == {k: len(p) for k, p in expected.items()}
        for kind, positions in expected.items():
            finding, distances = findings[kind], maze.compute_distances(past_failures=False)
            distances = distances if positions & distances.keys() else maze.compute_distances()
            path = validate_trace(maze, finding.trace)
            assert path[0] in maze.origins
            assert path[finding.reached_after] in positions
            assert finding.reached_after == min(distances.get(x, 99) for x in positions)
            if kind in ("doomed", "unavoidable", "risky"):
                assert len(finding.trace.steps) > finding.reached_after
                assert finding.trace.ending == "failure"
        kinds |= findings.keys()
    assert len(kinds) >= (4 if task.idle else 6)


@pytest.mark.parametrize("task", TASKS[:2], ids=lambda task: task.start)
def test_policy_statistics_match_brute_force(mazes, task):
    for maze, plant in mazes(task, 30):
        solution = solve(plant)
        actions = {x: solution.action({"w.x": x}) for x in maze.reachable if maze.steps[x]}
        expected = pytest.approx(
            brute_force.compute_episode_probabilities(maze, actions), abs=1e-12
        )
        statistics = verify(plant, solution.policy(), solution).policy
        assert (
            statistics.success,
            statistics.failure,
            statistics.truncated,
            statistics.steps,
        ) == expected
        assert (statistics.optimal, statistics.unknown_steps) == (False, 0)
        assert (statistics.trace is not None) == (statistics.failure > 0)
        if statistics.trace:
            path = validate_trace(maze, statistics.trace)
            assert [step.action for step in statistics.trace.steps] == [
                actions[x] for x in path[:-1]
            ]
            min_steps = min(
                horizon
                for horizon in range(13)
                if brute_force.compute_episode_probabilities(maze, actions, horizon)[1] > 0
            )
            assert (len(statistics.trace.steps), statistics.trace.ending) == (min_steps, "failure")


@pytest.mark.parametrize("task", [task for task in TASKS if task.idle], ids=lambda task: task.start)
def test_controller_statistics_match_its_decisions(mazes, task):
    for maze, plant in mazes(task, 20):
        controller, actions = Controller(plant), {}
        for x in filter(maze.steps.get, maze.reachable):
            # A stopped plant waits if that is valid.
            fallback = next(iter(maze.steps[x]))
            action = controller.decide({"w.x": x}).action or "noAction"
            actions[x] = action if action in maze.steps[x] else fallback
        statistics = verify(plant).controller
        expected = pytest.approx(
            brute_force.compute_episode_probabilities(maze, actions), abs=1e-12
        )
        assert (
            statistics.success,
            statistics.failure,
            statistics.truncated,
            statistics.steps,
        ) == expected


def test_festo_has_no_findings_and_statistics_match_sampling(festo):
    result = verify(festo)
    assert (result.states, result.triggered, result.findings) == (4680, 4360, [])
    # A policy for drills that never break knows no state with a broken one.
    naive = solve(festo.with_parameters({"line.failureChance": 0.0})).policy()
    naive.plant = festo
    exact, sample = verify(festo, naive).policy, evaluate(naive, 50_000)
    assert exact.success == pytest.approx(sample.success_rate.mean, abs=0.005)
    assert exact.steps == pytest.approx(sample.steps.mean, rel=0.02)
    assert exact.unknown_steps == pytest.approx(sample.unknown_steps / 50_000, rel=0.03)
    assert exact.unknown_steps > 1


def test_verify_rejects_policy_for_another_model(festo, compile_model):
    with pytest.raises(ModelError, match="other variables or actions than Festo"):
        verify(festo, solve(compile_model(PRESS)).policy())


def test_unused_actions_values_and_invariants_are_reported(compile_model):
    findings = {finding.kind: finding for finding in verify(compile_model(PRESS)).findings}
    assert {kind: finding.details for kind, finding in findings.items()} == {
        "unrecoverable": {"press.Pressed": "fails in 3 states"},
        "dead_end": {"press.Pressed": "fails in 3 states"},
        "never_valid": {"press.service()": "precondition Press::service::overloaded is false"},
        "no_effect": {"press.look()": ""},
        "never_best": {"press.slam()": ""},
        "never_reached": {"press.stage": "never serviced"},
        "never_binding": {"press.Sane": ""},
    }
    steps = findings["dead_end"].trace.steps
    assert [step.action for step in steps] == ["press.close()", "press.slam()"]


def test_trace_lists_fired_events(mazes):
    for maze, plant in mazes(TASKS[0], 20):
        traces = [finding.trace for finding in verify(plant).findings if finding.trace]
        for step in (step for trace in traces for step in trace.steps):
            rewarded_events = {
                name for name in step.rewards if name in ("Walker::gust", "Walker::squall")
            }
            assert rewarded_events <= {f"Walker::{event[2:-2]}" for event in step.events}
            assert step.reward == pytest.approx(sum(step.rewards.values()))
        assert all(validate_trace(maze, trace) for trace in traces)


def test_verify_command_prints_text_and_json(tmp_path):
    model = tmp_path / "press.use"
    model.write_text(PRESS)
    result = verify(load_plant(model))
    text, data, strict = (
        CliRunner().invoke(main, ["verify", str(model), *options])
        for options in ((), ("--json",), ("--strict",))
    )
    assert (text.exit_code, data.exit_code, strict.exit_code) == (0, 0, 1)
    assert text.stdout == strict.stdout == f"{result}\n"
    assert json.loads(data.stdout) == json.loads(json.dumps(asdict(result)))
    assert text.stdout.startswith("7 reachable states, 6 triggered: 2 problems.")
