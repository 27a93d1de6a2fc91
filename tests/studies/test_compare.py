import csv
import json
import random

import pytest
from click.testing import CliRunner
from stored.files import STORED_DIRECTORY

from umlrl.api import load_plant
from umlrl.cli import main
from umlrl.runtime import agents
from umlrl.runtime.solver import solve
from umlrl.runtime.solver.scoring import solve_quickly
from umlrl.studies import Runner
from umlrl.studies.comparison import LEARNERS, compare_briefly
from umlrl.studies.metrics import MedianEstimate, estimate_median

# Only a learner that looks ahead walks past the coin by the door.
CORRIDOR = """
@Task(start="instance", until="safe", discount="0.9", horizon="20", idle="false", step="0")
model Corridor

class Walker
attributes
  @Range(min="0", max="3")
  at : Integer init: 0;
operations
  @Reward(value="0.1")
  beg() begin end
    pre: self.at = 0
  walk() begin self.at := self.at + 1 end
  fly() begin end
    pre: self.at = 3
constraints
  @Goal()
  inv Out: self.at = 3
end
"""


def test_compare_matches_analytic_values(model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = model_file(CORRIDOR)
    options = ["compare", str(path), "--seeds", "6", "--steps", "20000", "-j", "1"]
    result = json.loads(CliRunner().invoke(main, [*options, "--json", "--csv", "t.csv"]).stdout)
    arms = {(arm["learner"], arm["mask"]): arm for arm in result["arms"]}
    assert list(arms) == [(name, mask) for name in LEARNERS for mask in (True, False)]
    assert result["optimal_value"] == pytest.approx(0.9**2 * 10)
    assert arms["greedy", True]["curve"][-1]["mean"] == pytest.approx(0.1 / (1 - 0.9))
    assert arms["greedy", True]["steps_to_target"]["median"] is None
    assert [arms[name, True]["invalid_steps"]["mean"] for name in LEARNERS] == [0] * 4
    # At random, the three positions are equally likely, with 1, 2 and 2 of 3 actions invalid.
    assert arms["smart", False]["invalid_steps"]["mean"] == pytest.approx(20000 * 5 / 9, rel=0.02)

    plant, trial = load_plant(path), arms["smart", True]["trials"][3]
    steps = trial["steps_to_target"]
    before, after = (
        agents.train(plant, trial["seed"], round(n), **LEARNERS["smart"]).action(
            plant.instance_state
        )
        for n in (steps / 1.035 - 1, steps)
    )
    assert (before, after) == ("walker.beg()", "walker.walk()")

    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert len(rows) == 48
    lines = CliRunner().invoke(main, options).stdout.splitlines()
    assert lines[2].split()[:6] == ["umlrl", "with", "100.00%", "6", "of", "6"]
    assert lines[8].split() == ["greedy", "with", "12.34%", "0", "of", "6", "-", "0"]


def test_solution_cache_distinguishes_estimates(model_file):
    text = (
        (STORED_DIRECTORY / "tank.use")
        .read_text()
        .replace("if level = 0 then -10 else 0 endif", "next()")
    )
    plant = load_plant(model_file(text))
    for variant in (plant, plant.with_estimates(STORED_DIRECTORY / "tank.estimates")):
        assert solve_quickly(variant).mean_value == solve(variant).mean_value
    assert solve_quickly(plant).mean_value == pytest.approx(-1 / (1 - 0.9))


def test_brief_curves_are_cached_per_plant(plant, tmp_path, monkeypatch):
    class CountingRunner(Runner):
        def run_catching_errors(self, plant, trials):
            counts.append(len(trials))
            return [trial.function(plant, **trial.arguments) for trial in trials]

    counts, other = [], plant.with_parameters({"latch.probability": 0.9})
    monkeypatch.setenv("UMLRL_CACHE", str(tmp_path))
    first, repeated, changed = (
        compare_briefly(p, 0, None, 500, CountingRunner()) for p in (plant, plant, other)
    )
    assert first == repeated != changed
    assert counts == [10, 10]


def test_misspelled_learner_gets_suggestion(model_file):
    result = CliRunner().invoke(main, ["compare", str(model_file(CORRIDOR)), "--learner", "smrt"])
    assert result.exit_code == 1
    assert "Did you mean `smart`?" in result.stderr


def test_median_includes_censored_samples():
    # Tables of the sign test give ranks 10 and 21 of 30, and 1 and 6 of 6.
    assert estimate_median(list(range(30, 0, -1))) == MedianEstimate(15.5, 10, 21)
    assert estimate_median([1, 2, 3, 4, None, None]) == MedianEstimate(3.5, 1, None)
    assert estimate_median([1, 2, 3, 4, 5]) == MedianEstimate(3, None, None)
    assert estimate_median([1, None, None]).median is None


def test_median_interval_has_95_percent_coverage():
    rng = random.Random(0)
    estimates = [estimate_median([rng.random() ** 3 for _ in range(17)]) for _ in range(2000)]
    assert (
        0.94 < sum(estimate.low <= 0.125 <= estimate.high for estimate in estimates) / 2000 < 0.97
    )
