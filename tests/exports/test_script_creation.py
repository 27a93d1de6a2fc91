"""SOIL scripts for a machine that takes a completion transition as its object is created."""

import pytest
from exports.conftest import ExportCase
from exports.test_scripts import assert_replays
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_region,
    build_state,
    build_transition,
    build_xmi,
)
from paths import TESTS

import umlrl
from umlrl.frontend.session import ShellSession
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.passes import load_model

CASES = TESTS / "ir" / "lowering" / "cases"


@pytest.mark.parametrize("start", [None, {"unit.Machine": "Ready"}, {"unit.Machine": "Busy"}])
def test_episode_replays_after_completion_transition_at_creation(tmp_path, start):
    case = ExportCase(CASES / "completion_at_creation.xmi")
    script = assert_replays(case, tmp_path, seed=0, steps=6, state=start)
    assert "-- unit takes a completion transition at creation." in script
    instance = load_model(ModelSource(case.path, tmp_path / "trace.soil")).instance
    session = ShellSession(instance.graph.model, instance.graph)
    assert session.evaluate("unit.oclIsInState(Busy)").value is True


def test_assignment_before_deferred_completion_is_rejected(tmp_path):
    transitions = build_transition("Boot", "Ready", effect="self.n := 1")
    transitions += build_transition("Ready", "Ready", "go", effect="self.n := 2")
    states = build_region("Boot", build_state("Boot") + build_state("Ready") + transitions)
    machine = f'<ownedBehavior xmi:type="uml:StateMachine" name="Mode">{states}</ownedBehavior>'
    path = tmp_path / "unit.xmi"
    path.write_text(build_xmi(build_element("Class", "Unit", build_attribute("n") + machine)))
    with pytest.raises(umlrl.ModelError, match="`Unit::n` changes before that"):
        assert_replays(
            ExportCase(path), tmp_path, seed=0, state={"unit.Mode": "Ready", "unit.n": 2}
        )
