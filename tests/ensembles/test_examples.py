"""The example models with ensembles and estimates, and the carriers of their marks."""

import runpy
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from frontend.readers.samples import build_comment

import umlrl
from umlrl.api import load_plant
from umlrl.cli import main
from umlrl.frontend.instances import load_instance
from umlrl.frontend.readers.loader import read_model
from umlrl.ir.diagnostics import Diagnostics
from umlrl.runtime.estimates.trainer import EstimateTrainer
from umlrl.runtime.solver import solve
from umlrl.writers.conversion import convert_model


def test_factory_learns_to_wait_for_late_bus(models):
    trainer = EstimateTrainer(load_plant(models / "factory" / "factory.use"))

    def simulate_week():
        called = []
        for day in range(1, 8):
            trainer.run_episode({"site.day": day})
            state = trainer.state
            stages = [v for k, v in state.items() if k.startswith("standby") and "stage" in k]
            called.append(len(stages) - stages.count("home"))
            assert called[-1] == sum(v for k, v in state.items() if k.endswith(".cancelled"))
            cancelled = [k for k, v in state.items() if k.endswith(".cancelled") and v]
            assert {state[k.replace("cancelled", "stage")] for k in cancelled} <= {"atGate"}
        return np.mean(called) / 3

    assert simulate_week() == pytest.approx((5 * 11 + 2 * 10) / 7, abs=2)
    trainer.fit_estimates()
    assert simulate_week() < 0.1


def test_factory_state_grows_linearly_with_workers(models, tmp_path):
    directory = models / "factory"
    commands = runpy.run_path(str(directory / "instance.py"))["generate_commands"]
    assert "\n".join(commands(3, 100)) + "\n" == (directory / "factory.soil").read_text()
    sizes = []
    for shifts in (2, 4, 6):
        (tmp_path / "f.soil").write_text("\n".join(commands(shifts, 4)))
        env = umlrl.make(directory / "factory.use", tmp_path / "f.soil")
        sizes.append([env.observation_space.shape[0], len(env.plant.metadata.slots)])
    assert not np.diff(sizes, 2, axis=0).any()


@pytest.fixture(scope="module")
def line_path(models):
    return models / "maintenance" / "maintenance.use"


@pytest.fixture(scope="module")
def estimates(line_path):
    return umlrl.estimate(line_path, rounds=1, episodes=60)


def test_estimates_improve_optimal_maintenance_value(line_path, estimates):
    baseline, trained = (
        solve(load_plant(line_path, estimates=option)) for option in (None, estimates)
    )
    assert trained.mean_value > 1.15 * baseline.mean_value
    assert trained.action(trained.plant.instance_state | {"s2.wear": 3}).startswith(
        "crew.lookAhead"
    )


def test_vector_and_single_environments_observe_the_same_estimates(line_path, estimates):
    envs = umlrl.make_vec(line_path, 2, estimates=estimates)
    env = umlrl.make(line_path, estimates=estimates, compiled=False)
    envs.reset(seed=3), env.reset(seed=3)
    values = set()
    for step in range(150):
        action = 3 if step == 90 else 0
        observation = env.step(action)[0]
        assert envs.step([action, 0])[0][0].tolist() == observation.tolist()
        values.add(observation[env.observation_names.index("s2.ticksToFailure()")])
    assert len(values) > 2


def test_policy_is_stale_without_its_estimates(line_path, estimates, tmp_path):
    umlrl.train(line_path, steps=1000, estimates=estimates).save(tmp_path / "p.policy")
    assert umlrl.load_policy(tmp_path / "p.policy", line_path).is_stale
    for path in (line_path, line_path.with_suffix(".soil")):
        shutil.copy(path, tmp_path)
    estimates.save(tmp_path / "maintenance.estimates")
    assert not umlrl.load_policy(tmp_path / "p.policy", tmp_path / line_path.name).is_stale


def test_episode_with_ensembles_is_exported_as_soil(line_path, tmp_path):
    script = tmp_path / "episode.soil"
    arguments = "--random", "--steps", "2", "--state", "s2.broken=true", "--soil", str(script)
    assert CliRunner().invoke(main, ["simulate", str(line_path), *arguments]).exit_code == 0
    assert "!new Service('service_crew')\n" in script.read_text()
    assert "!insert (service_crew, s2) into Serves\n" in script.read_text()


def record_trajectory(path):
    env = umlrl.make(path, compiled=False)
    env.reset(seed=1, options={"state": {"s2.broken": True}})
    return env.observation_names, [env.step(0)[0].tolist() for _ in range(20)]


def convert_file(path, target):
    diagnostics = Diagnostics()
    model = read_model(path, diagnostics)
    graph = load_instance(model, path, None, diagnostics).graph
    for file, text in convert_model(model, graph, target, diagnostics).items():
        file.write_text(text, encoding="utf-8")
    return target


def test_ensemble_marks_survive_round_trip_through_stereotypes(line_path, tmp_path):
    stereotyped = convert_file(line_path, tmp_path / "a.uml")
    assert "<umlrl:Role " in stereotyped.read_text()
    assert record_trajectory(stereotyped) == record_trajectory(line_path)
    assert record_trajectory(convert_file(stereotyped, tmp_path / "b.use")) == record_trajectory(
        line_path
    )


BARE = """model M class Job attributes size : Integer init: 2 operations guess() : Real = 0 end
class Batch end association Holds between Batch[0..1] Job[*] role jobs end"""
MARKS = """
[Batch.Ensemble]
["Batch::jobs".Role]
where = "member.size > 1"
["Job::guess".Estimate]
value = "size"
ahead = 3
observed = true
"""


def has_working_marks(path):
    env = umlrl.make(path)
    env.reset(options={"state": {"job.batch": None}})
    env.step(0)
    return env.state["job.batch"] == "batch" and env.observation_names[-1] == "job.guess()"


def test_ensemble_marks_are_read_from_marks_file(model_file, tmp_path):
    (tmp_path / "model.marks.toml").write_text(MARKS)
    assert has_working_marks(model_file(BARE))


def test_ensemble_marks_are_read_from_comments(model_file, tmp_path):
    path = convert_file(model_file(BARE), tmp_path / "commented.uml")
    text = path.read_text()
    for name, mark in {
        "Batch": "@Ensemble()",
        "jobs": '@Role(where="member.size > 1")',
        "guess": '@Estimate(value="size", ahead="3", observed="true")',
    }.items():
        end = text.index(">", text.index(f'name="{name}"')) + 1
        text = text[:end] + build_comment(mark) + text[end:]
    path.write_text(text)
    assert has_working_marks(path)


ECORE = """<ecore:EPackage xmlns:ecore="http://www.eclipse.org/emf/2002/Ecore" name="m" nsURI="m"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<eClassifiers xsi:type="ecore:EClass" name="Job">
  <eOperations name="guess" eType="ecore:EDataType http://www.eclipse.org/emf/2002/Ecore#//EDouble">
    <eAnnotations source="http://www.eclipse.org/emf/2002/Ecore/OCL">
      <details key="body" value="0"/></eAnnotations>
    <eAnnotations source="umlrl">
      <details key="Estimate" value='value="1", ahead="3", observed="true"'/></eAnnotations>
  </eOperations>
  <eStructuralFeatures xsi:type="ecore:EReference" name="batch" eType="#//Batch"
    eOpposite="#//Batch/jobs"/>
</eClassifiers>
<eClassifiers xsi:type="ecore:EClass" name="Batch">
  <eAnnotations source="umlrl"><details key="Ensemble" value=""/></eAnnotations>
  <eStructuralFeatures xsi:type="ecore:EReference" name="jobs" upperBound="-1" eType="#//Job"
    ordered="false" eOpposite="#//Job/batch">
    <eAnnotations source="umlrl"><details key="Role.max" value="1"/></eAnnotations>
  </eStructuralFeatures>
</eClassifiers>
</ecore:EPackage>"""


def test_ensemble_marks_are_read_from_ecore_annotations(tmp_path):
    (tmp_path / "m.ecore").write_text(ECORE)
    assert has_working_marks(tmp_path / "m.ecore")
