"""Random ill-formed state machines run after their repair, and the same after `init`."""

import random

import pytest
from frontend.readers.random_walk import walk_randomly
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_state,
    build_transition,
    build_xmi,
)

import umlrl
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.writers.marks_file import write_initial_marks

PSEUDOSTATES = ("initial", "initial", "choice", "junction", "fork", "join", "terminate")
PSEUDOSTATES += ("shallowHistory", "deepHistory", "entryPoint", "exitPoint")


def make_regions(rng, names, depth):
    regions = ""
    for _ in range(rng.choice([1, 1, 2])):
        vertices = ""
        for _ in range(rng.randint(1, 5 - depth)):
            name, sample = f"v{len(names)}", rng.random()
            names.append(name)
            if sample < 0.55:
                is_composite = depth < 2 and sample < 0.15
                inner = make_regions(rng, names, depth + 1) if is_composite else ""
                vertices += build_state(name, inner)
            elif sample < 0.62:
                vertices += f'<subvertex xmi:type="uml:FinalState" xmi:id="{name}"/>'
            else:
                kind = rng.choice(PSEUDOSTATES)
                vertices += f'<subvertex xmi:type="uml:Pseudostate" xmi:id="{name}" kind="{kind}"/>'
        regions += f"<region>{vertices}</region>"
    return regions


def make_model(seed):
    rng, names = random.Random(seed), []
    regions = make_regions(rng, names, 0)
    ends = names * 10 + ["absent"]
    transitions = "".join(
        build_transition(
            rng.choice(ends),
            rng.choice(ends),
            rng.choice(["", "", "go", "stop", "after(2 s)"]),
            rng.choice(["", "", "", "", "else", "ready", "level > 3"]),
            xml_attributes=rng.choice(["", "", "", "", "", 'kind="local"', 'kind="internal"']),
        )
        for _ in range(rng.randint(1, len(ends) // 5 + 2))
    )
    regions = regions.removesuffix("</region>") + transitions + "</region>"
    machine = f'<ownedBehavior xmi:type="uml:StateMachine" name="Mode">{regions}</ownedBehavior>'
    return build_xmi(build_element("Class", "Unit", build_attribute("count") + machine))


def check_random_model(directory, seed):
    path = directory / "unit.xmi"
    path.write_text(make_model(seed))
    result = build_model(ModelSource(path))
    assert not result.diagnostics.errors
    trajectory = walk_randomly(umlrl.make(path, compiled=False), 40)
    path.with_suffix(".marks.toml").write_text(
        write_initial_marks(result.model, result.assumptions)
    )
    confirmed = build_model(ModelSource(path))
    assert not confirmed.assumptions
    assert not [
        diagnostic
        for diagnostic in confirmed.diagnostics
        if diagnostic.location.file.endswith(".toml")
    ]
    assert walk_randomly(umlrl.make(path, compiled=False), 40) == trajectory


@pytest.mark.parametrize("seed", range(25))
def test_random_machine_runs_and_init_preserves_its_behavior(tmp_path, seed):
    check_random_model(tmp_path, seed)
