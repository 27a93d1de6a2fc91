"""Files that a released version stored open in every later version."""

import json
from contextlib import closing

import numpy as np
import pytest
from paths import SAFETY_CASES
from stored.files import STORED_DIRECTORY, restore_database

import umlrl
from umlrl.runtime.core.estimates import Estimates
from umlrl.runtime.deep import storage
from umlrl.runtime.deployment.validation import validate_deployable
from umlrl.studies.results import ResultsDatabase


@pytest.mark.parametrize("name", ["table.policy", "deep.policy"])
def test_policy_of_format_1_selects_saved_actions(name):
    policy = umlrl.load_policy(STORED_DIRECTORY / name, STORED_DIRECTORY / "tank.use")
    actions = [policy.action({"tank.level": level}) for level in (1, 2, 3)]
    assert actions == ["tank.fill()", "noAction", "noAction"]


@pytest.mark.parametrize("name", ["table.policy", "deep.policy"])
def test_policy_of_format_1_is_stale_and_deployable_after_measurement(name):
    with pytest.warns(umlrl.ModelWarning, match=f"{name} was saved in format 1"):
        policy = umlrl.load_policy(STORED_DIRECTORY / name, STORED_DIRECTORY / "tank.use")
    assert policy.is_stale
    validate_deployable(policy)


@pytest.mark.parametrize("name", ["table.2.policy", "deep.2.policy"])
def test_policy_of_format_2_has_its_provenance(name):
    policy = umlrl.load_policy(STORED_DIRECTORY / name, SAFETY_CASES / "risky.use")
    assert (policy.is_stale, policy.plant.parameters) == (False, {"p.cost": 0.5})
    assert policy.plant.shield is not None
    assert policy.action(policy.plant.instance_state) == "p.slow()"
    assert policy.get_recorded_performance().failure_rate.mean == 0


def test_estimates_of_format_2_match_their_model():
    plant = umlrl.load_plant(
        STORED_DIRECTORY / "tank.use", estimates=STORED_DIRECTORY / "tank.2.estimates"
    )
    assert list(plant.estimates.trees) == ["Tank::next"]
    assert plant.estimates.describe_staleness(plant.metadata) == ""
    assert "format 1" in Estimates.load(STORED_DIRECTORY / "edited.estimates").describe_staleness(
        plant.metadata
    )


def test_results_of_format_2_record_csv_hashes(tmp_path):
    with closing(ResultsDatabase(restore_database("results.2.sql", tmp_path / "r"))) as results:
        assert results.find_results(["2" * 32]) == {"2" * 32: {"value": -4.5, "stopped": "steps"}}
        assert [results.has_written_csv(content) for content in (b"seed\r\n", b"x")] == [
            True,
            False,
        ]


def test_object_layers_of_format_1_reproduce_outputs():
    checkpoint, _ = storage.read_checkpoint(STORED_DIRECTORY / "objects.policy")
    outputs = checkpoint.networks[0](np.linspace(-1, 1, 64, dtype=np.float32))[[0, 3, 11, 17]]
    assert outputs == pytest.approx([-0.062924, 0.019546, 0.012465, 0.208689], abs=1e-5)


def test_estimates_of_format_1_replace_baseline():
    observation, _ = umlrl.make(STORED_DIRECTORY / "tank.use").reset(
        options={"state": {"tank.level": 3}}
    )
    assert observation[-1] == pytest.approx(4, abs=0.01)


def test_estimates_checksum_survives_reformatting(tmp_path):
    text = (STORED_DIRECTORY / "edited.estimates").read_text()
    formatted = json.dumps(json.loads(text.replace(".0,", ",")), indent=2, sort_keys=True)
    (tmp_path / "x.estimates").write_text(formatted, encoding="utf-8-sig", newline="\r\n")
    assert json.loads(Estimates.load(tmp_path / "x.estimates").text) == json.loads(text)


def test_results_of_format_1_are_found_by_key(tmp_path):
    with closing(ResultsDatabase(restore_database("results.sql", tmp_path / "r"))) as results:
        assert results.find_results(["2" * 32, "3" * 32]) == {
            "2" * 32: {"value": -4.5, "stopped": "steps"}
        }
