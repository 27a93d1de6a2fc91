"""The state machines of real exports run without an edit."""

import shutil
from itertools import groupby

import pytest
from frontend.readers.formats.xmi.test_corpus import read_manifest
from frontend.readers.random_walk import walk_randomly

import umlrl


def count_visited_states(path, state_names):
    try:
        env = umlrl.make(path, compiled=False)
    except umlrl.ModelError:
        return 0
    values = {value for state in walk_randomly(env, 300) for value in state.values()}
    return len(values & set(state_names))


def test_most_exports_visit_several_states(corpus):
    counts = {
        entry["file"]: count_visited_states(corpus / "xmi" / entry["file"], states)
        for entry in read_manifest(corpus)
        if (states := entry["expect"].get("states"))
    }
    assert len(counts) == 20
    assert sum(count > 1 for count in counts.values()) >= 17, counts


@pytest.mark.parametrize(
    ("name", "marks", "cycle"),
    [
        ("Stack", "", ["Provide_WP", "StackRetracing", "ShortDelay"]),
        (
            "Crane",
            '["Crane::NOT InitCompleted AND NOT AutoamticExecuteCompleted"]\nignore = true',
            ["Crane_ToStack", "PickingUpWP", "TurningToRamp", "PuttingDownWP", "Short_Delay"],
        ),
    ],
)
def test_pick_and_place_unit_repeats_its_work_cycle(corpus, tmp_path, name, marks, cycle):
    path = tmp_path / "ppu.uml"
    shutil.copy(corpus / "xmi/papyrus/ppu-sc01.uml", path)
    path.with_suffix(".marks.toml").write_text(f'only = ["{name}"]\n{marks}')
    env = umlrl.make(path, compiled=False, horizon=200)
    traces = []
    for seed in range(5):
        env.reset(seed=seed)
        env.step(f"{name.lower()}.ACT_AutomaticExecute()")
        trace = []
        for _ in range(150):
            trace += [value for value in env.state.values() if value in cycle]
            env.step("noAction")
        traces.append(" ".join(state for state, _ in groupby(trace)))
    assert any(trace.count(" ".join(cycle)) > 1 for trace in traces), traces
