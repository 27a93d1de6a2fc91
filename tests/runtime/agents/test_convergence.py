"""The stop reason of a run follows from the exact optimum, or else from an observed plateau."""

import json

import pytest
from click.testing import CliRunner
from paths import SAFETY_CASES
from runtime.agents.plants import compute_closeness, get_model_path, get_plant

from umlrl.api import load_plant
from umlrl.cli import main
from umlrl.runtime.agents import Settings, tabular_trainer, train
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.solver import solve
from umlrl.studies import Runner
from umlrl.studies.parameter_sweep import sweep

CASES = [
    ("bins", 6.73289, "One bin merges states that need different actions"),
    ("rare", 8.9, "a reward of -10,000,000 in one of about 500,000 episodes"),
]


def run_train(model, tmp_path, *options):
    arguments = ["train", str(model), "-o", str(tmp_path / "new.policy"), *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize(("name", "optimum", "cause"), CASES)
def test_defaults_fall_back_to_solver_when_learner_does_not_converge(
    tmp_path, name, optimum, cause
):
    model = SAFETY_CASES / f"{name}.use"
    policy = train(load_plant(model))
    assert policy.training.stopped == "solved"
    assert solve(policy.plant).mean_value_of(policy) == pytest.approx(optimum)
    text = run_train(model, tmp_path)
    assert all(phrase in text for phrase in ("not converged", cause, "100.00% of the optimal"))
    assert "settled" not in text


@pytest.mark.parametrize(("name", "_", "cause"), CASES)
def test_explicit_agent_is_reported_as_not_converged(tmp_path, name, _, cause):
    result = json.loads(run_train(SAFETY_CASES / f"{name}.use", tmp_path, "--agent=dyna", "--json"))
    assert (result["stopped"], result["closeness"]) == ("unsettled", 0)
    assert cause in result["cause"]


def test_sweep_reports_cause_of_non_convergence():
    result = sweep(SAFETY_CASES / "bins.use", seeds=2, runner=Runner(jobs=1))
    assert [trial["closeness"] for trial in result.cells[0].trials] == [0, 0]
    assert "2 trials had not converged" in (summary := "\n".join(result.format_summary()))
    assert "One bin merges" in summary


def test_overridden_discount_is_diagnosed():
    training = train(get_plant("stock"), gamma=0).training
    assert training.stopped == "unsettled"
    assert "learned with gamma 0" in training.cause


def test_long_horizon_with_short_undiscounted_episodes_converges():
    policy = TabularTrainer(get_plant("consensus"), Settings()).train()
    assert (policy.training.stopped, compute_closeness(policy)) == ("plateau", 1)
    assert policy.training.steps < 30_000_000


def test_optimal_policy_at_step_limit_is_settled(monkeypatch):
    monkeypatch.setattr(tabular_trainer, "MAX_STEPS", 10_000)
    assert TabularTrainer(get_plant("jugs"), Settings()).train().training.stopped == "unsettled"
    assert train(get_plant("jugs")).training.stopped == "settled"


def test_unknown_optimum_reports_only_plateau(tmp_path):
    text = run_train(get_model_path("pourer"), tmp_path)
    assert "stopped improving" in text
    assert "A better policy may exist" in text
    assert "settled" not in text
