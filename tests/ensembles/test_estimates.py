"""Estimates of a rig whose future is known."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import umlrl
from umlrl.cli import main
from umlrl.runtime.core.estimates import Estimates
from umlrl.runtime.core.metadata import EstimatedQuery
from umlrl.runtime.core.support.predictions import predict_estimate
from umlrl.runtime.core.variables import Domain
from umlrl.runtime.estimates import examples
from umlrl.runtime.estimates.fitting import fit_tree

LAB = Path(__file__).with_name("lab.use")
ESTIMATORS = {
    "Rig::later": LinearRegression(),
    "Rig::reading": DecisionTreeRegressor(),
    "Rig::nextCoin": DecisionTreeClassifier(),
    "Rig::isLucky": DecisionTreeClassifier(),
}


@pytest.fixture(scope="module")
def trained():
    return umlrl.estimate(LAB, rounds=1, episodes=400, estimator=ESTIMATORS)


@pytest.fixture
def lab_copy(tmp_path):
    shutil.copy(LAB.with_suffix(".soil"), tmp_path)
    return Path(shutil.copy(LAB, tmp_path))


def observe_after(steps, path=LAB, **settings):
    env = umlrl.make(path, **settings)
    env.reset(seed=0)
    for _ in range(steps):
        observation, *_ = env.step(0)
    return env.state | dict(zip(env.observation_names[-4:], observation[-4:], strict=True))


def test_untrained_estimates_return_baselines():
    values = observe_after(2)
    assert (values["log.later"], values["log.wait"], values["log.reading"]) == (-1, -1, -1)
    assert (values["rig.coming()=red"], values["rig.chance()"]) == (1, 1)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("steps", "phase"), [(7, "red"), (8, "amber"), (12, "green")])
def test_trained_estimates_predict_known_future(trained, compiled, steps, phase):
    values = observe_after(steps, estimates=trained, compiled=compiled)
    assert (values["log.later"], values["log.reading"]) == (steps + 4, 3 * (steps + 1))
    assert values[f"rig.coming()={phase}"] == 1
    assert values["rig.chance()"] == pytest.approx(0.25, abs=0.02)
    # A horizon that was not trained, a guard that never held, and one that is false now.
    assert (values["log.beyond"], values["log.never"]) == (-1, -1)
    restricted_mean = sum(0.9**k for k in range(15))
    assert values["log.wait"] == (
        -1 if values["rig.coin"] else pytest.approx(restricted_mean, abs=0.4)
    )


def test_future_does_not_leak_into_inputs(trained):
    assert trained.trees["Rig::nextCoin"].score.value == pytest.approx(0.5, abs=0.04)
    assert trained.trees["Rig::coming"].score.value == 1


def test_accuracy_is_held_out_by_episode(trained):
    # If one episode were in both splits, a tree would memorize its secret and always be right.
    assert trained.trees["Rig::isLucky"].score.value == pytest.approx(0.5, abs=0.17)


def test_stored_tree_scores_like_its_estimator(trained):
    for name in ("Rig::later", "Rig::reading", "Rig::coming", "Rig::wait"):
        score = trained.trees[name].score
        assert score.value == pytest.approx(score.estimator, abs=1e-6)


def build_reservoir(readings, terminated=False, **query):
    number = Domain("real")
    metadata = EstimatedQuery("q", {}, [number], number, number, subject_count=1, **query)
    reservoir = examples.ExampleReservoir(metadata, np.random.default_rng(0))
    for episode, rows in enumerate(readings):
        reservoir.add_episode(np.array(rows, float)[:, None], episode, terminated)
    return reservoir


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-12), (1e12, 1)])
def test_surrogate_tree_is_exact_at_any_magnitude(offset, unit):
    values = offset + unit * np.random.default_rng(0).permutation(200)
    reservoir = build_reservoir(
        [[(1, x, x) for x in values]], first=1, last=1, has_range=False, is_time=False
    )
    tree = fit_tree(reservoir, KNeighborsRegressor(1, algorithm="kd_tree"), 0)
    table = Estimates({"q": tree}).build_table(SimpleNamespace(estimates=[reservoir.query]))
    states = (SimpleNamespace(estimate_trees=table, estimate_inputs=[x]) for x in values[:-1])
    predictions = [predict_estimate(state, 0) for state in states]
    assert predictions == values[1:].tolist()


def list_examples(*arguments, **query):
    inputs, targets, _ = build_reservoir(*arguments, **query).get_arrays()
    return sorted(zip(*inputs.T.tolist(), targets.tolist(), strict=True))


def test_example_never_spans_two_episodes():
    episodes = [[(1, 10, 1), (0, 20, 2), (1, 30, 3)], [(1, 40, np.nan), (1, 50, 5), (1, 60, 6)]]
    rows = list_examples(episodes, first=1, last=2, has_range=True, is_time=False)
    assert rows == [(1, 1, 20), (1, 2, 30), (5, 1, 60)]


def test_waiting_times_near_truncation_are_excluded():
    episode = [(1, holds, step) for step, holds in enumerate([0, 0, 0, 0, 1, 0])]
    query = {"first": 3, "last": 3, "has_range": False, "is_time": True}
    assert list_examples([episode], **query) == [(0, 3), (1, 3), (2, 2)]
    assert list_examples([episode], True, **query)[3:] == [(3, 1), (4, 0), (5, 3)]


def test_reservoir_sample_is_uniform(monkeypatch):
    monkeypatch.setattr(examples, "MAX_EXAMPLE_COUNT", 1000)
    episodes = [[(1, 0, n)] * length for n, length in enumerate([101, 9001, 901] * 3)]
    rows = list_examples(episodes, first=1, last=1, has_range=False, is_time=False)
    counts = np.bincount([int(row[0]) for row in rows], minlength=9)
    assert counts == pytest.approx(np.array([100, 9000, 900] * 3) / 30, abs=50)


def test_estimate_command_saves_estimates_that_other_commands_use(lab_copy):
    def run_command(*arguments):
        result = CliRunner().invoke(main, [arguments[0], str(lab_copy), *arguments[1:]])
        assert result.exit_code == 0, result.output
        return result.output

    options = "--episodes", "10", "--estimator", "sklearn.tree.DecisionTreeClassifier"
    options += "--estimator", "Rig::later=sklearn.linear_model.LinearRegression"
    first, second = json.loads(run_command("estimate", *options, "--json"))["rounds"]
    assert (first["mean_return"], second["mean_return"]) == (-30, pytest.approx(585, abs=3))
    assert second["estimates"]["Rig::later"]["held_out"]["value"] < 1e-6
    assert second["estimates"]["Rig::never"] == {"examples": 0, "held_out": None}
    assert observe_after(3, lab_copy)["log.later"] == 7
    assert observe_after(3, lab_copy, estimates=Estimates())["log.later"] == -1
    assert "as trained in lab.estimates" in run_command("check")

    run_command("generate", "-o", str(lab_copy.parent))
    script = (
        "import sys, gymnasium; env = gymnasium.make('lab:umlrl/Lab-v0'); env.reset();"
        "print(env.step(0)[1], 'sklearn' in sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=lab_copy.parent, capture_output=True
    )
    assert process.stdout.split() == [b"5.0", b"False"], process.stderr


def test_estimates_for_changed_definition_are_rejected(trained, lab_copy):
    trained.save(lab_copy.with_suffix(".estimates"))
    lab_copy.write_text(LAB.read_text().replace('inputs="secret"', 'inputs="count"'))
    with pytest.raises(umlrl.ModelError, match="definition of Rig::isLucky has changed"):
        umlrl.make(lab_copy)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([[0, 1, 0, 0]], "is damaged"),
        ([[0, 1, 1, 2], [-1, 0, -1, -1]], "is damaged"),
        ([[-2, 1, 1, 1], [-1, 0, -1, -1]], "is damaged"),
        ([[-1, float("nan"), -1, -1]], "is damaged"),
        ([], "is damaged"),
        ("tree", "is damaged"),
        ([[300, 1, 1, 1], [-1, 0, -1, -1]], "is of another model"),
    ],
)
def test_malformed_tree_is_rejected(trained, tmp_path, nodes, message):
    tree = {"definition": trained.trees["Rig::later"].definition, "nodes": nodes}
    entries = {"format": 1, "estimates": {"Rig::later": tree}}
    (file := tmp_path / "x.estimates").write_text(json.dumps(entries))
    with pytest.raises(umlrl.ModelError, match=message):
        umlrl.make(LAB, estimates=file)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "is damaged"), (b"\x80\x04N.", "is damaged"), (b'{"format": 99}', "has format 99")],
)
def test_file_that_is_not_estimates_is_rejected(tmp_path, data, message):
    (file := tmp_path / "x.estimates").write_bytes(data)
    with pytest.raises(umlrl.ModelError, match=message):
        Estimates.load(file)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--estimator", "sklearn.Nothing"], "The estimator `sklearn.Nothing` cannot be created"),
        (["--estimator", "Rig::latr=builtins.dict"], "Did you mean `Rig::later`?"),
        (["--estimator", "builtins.object"], "The estimator can't be fitted to Rig::later"),
        (["--estimator", "sklearn.svm.SVR"], "its values are literals, so it needs a classifier"),
        (["-o", "lab.use"], "expected a .estimates file"),
    ],
)
def test_invalid_estimate_option_is_reported(lab_copy, options, message):
    result = CliRunner().invoke(main, ["estimate", str(lab_copy), "--episodes", "2", *options])
    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert not lab_copy.with_suffix(".estimates").exists()
