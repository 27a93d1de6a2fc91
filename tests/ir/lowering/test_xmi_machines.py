"""XMI machines through the public API, against the results that UML 2.5.1 clause 14 prescribes."""

import shutil
from pathlib import Path

import pytest

import umlrl
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

CASES = Path(__file__).parent / "cases"

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(assumption|nothing to learn)")


def encode_trace(*digits):
    return sum(digit * 20**power for power, digit in enumerate(reversed(digits)))


@pytest.mark.parametrize(
    ("name", "actions", "variable", "expected"),
    [
        ("completion_mutex", "go", "count", 1),
        ("completion_priority", "go", "Machine", "Done"),
        ("completion_at_creation", "", "Machine", "Ready"),
        ("completion_between_calls", "twice", "Machine", "Done"),
        ("deep_history_nested_final", "go stop resume", "Machine.b", "B1"),
        ("internal_and_inner", "go", "trace", encode_trace(1, 2)),
        ("junction_after_initial_value", "go", "Machine.a", "Zero"),
        ("fork_inside_composite", "go", "trace", encode_trace(1, 10, 8, 9, 6, 2, 4)),
        ("do_activity", "go", "trace", 1),
    ],
)
def test_xmi_machine_reaches_the_state_that_uml_prescribes(name, actions, variable, expected):
    env = umlrl.make(CASES / f"{name}.xmi", compiled=False)
    env.reset(seed=0)
    for action in actions.split():
        assert not env.step(f"unit.{action}()")[-1]["invalid"]
    assert env.state[f"unit.{variable}"] == expected


def test_solver_enumerates_conflicting_completions_at_creation():
    path = CASES / "ambiguous_completion.uml"
    assert [assumption.kind for assumption in build_model(ModelSource(path)).assumptions] == [
        "nondeterminism"
    ]
    starts = {}
    for compiled in (False, True):
        env = umlrl.make(path, compiled=compiled)
        starts[compiled] = [env.reset(seed=seed) and env.state["valve.Mode"] for seed in range(20)]
    assert starts[False] == starts[True]
    assert set(starts[True]) == {"Open", "Vent"}
    assert umlrl.solve(path).n_states == 2


def test_marks_file_sets_the_duration_of_a_do_activity(tmp_path):
    path = Path(shutil.copy(CASES / "do_activity.xmi", tmp_path))
    (assumption,) = build_model(ModelSource(path)).assumptions
    assert assumption.tables == {"Unit::finishBusy": {"Event": {"probability": 0.2}}}
    path.with_suffix(".marks.toml").write_text('["Unit::finishBusy"]\nEvent = { after = 3 }\n')
    assert build_model(ModelSource(path)).assumptions == []
    env = umlrl.make(path, compiled=False)
    env.reset(seed=0)
    states = [
        env.step(action) and env.state["unit.Machine"]
        for action in ("unit.go()", *["noAction"] * 3)
    ]
    assert states == ["Busy", "Busy", "Idle", "Idle"]


def test_shell_dispatches_completion_events_at_creation():
    session = umlrl.Session(CASES / "completion_at_creation.xmi")
    session.execute("new Unit('unit')")
    assert session.evaluate("unit.oclIsInState(Ready)").value is True
