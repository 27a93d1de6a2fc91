"""Mutated C, Structured Text and prose run, and `init` confirms them with the same behavior."""

import ast
import os
import random

import pytest
from click.testing import CliRunner
from frontend.readers.samples import build_pump, build_transition

import umlrl
from umlrl.cli import main
from umlrl.codegen.packaging.rendering import render_package
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(assumption|nothing to learn)")

GUARDS = [
    *("a > 3 && !p", "count < MAX", "mode == AUTO || mode == Kind::MANUAL", "x[3] & 0x10"),
    *("timer.elapsed() >= 2.5f", "xStart AND NOT xStop", "t > T#5s", 'door isn\'t "open"'),
]
EFFECTS = [
    *("count += 2; beep(3);", "mode = AUTO;", 'if (a > 1) { a--; } else { log("hi\\n"); }'),
    *("iCount := iCount + 1;", "IF xStart THEN xRun := TRUE; END_IF;", "open the valve"),
]
FRAGMENTS = [
    *"\"'\\\n\t\x7f\x85\u2028\u202e\u00b2(){}[];,.#|=",
    *("::", "/*", "--", "{{x}}", "{value}", "self", "9" * 30, "y" * 3000),
    *('"""\ncanary()\n"""', "\ncanary()\n"),
]


def mutate_sample(rng, samples):
    text = rng.choice(samples)
    for _ in range(rng.randint(0, 2)):
        index = rng.randrange(len(text))
        text = text[:index] + rng.choice(FRAGMENTS) + text[index + rng.randint(0, 2) :]
    return text


def run_episode(path):
    env, rng = umlrl.make(path, compiled=False), random.Random(0)
    env.reset(seed=0)
    steps = [env.step(rng.choice(env.action_names)) for _ in range(20)]
    history = [
        (observation.tolist(), reward, info.get("outputs"))
        for observation, reward, *_, info in steps
    ]
    return env.observation_names, env.action_names, history


def run_init(path, *options):
    result = CliRunner().invoke(main, ["init", *options, str(path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def assert_init_changes_nothing(path):
    expected = run_episode(path)
    run_init(path)
    assert run_episode(path) == expected
    assert build_model(ModelSource(path)).assumptions == []


@pytest.mark.parametrize("seed", range(int(os.environ.get("UMLRL_TEST_SEEDS", 12))))
def test_random_texts_inject_no_code_and_init_preserves_behavior(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "pump.xmi"
    transitions = (
        build_transition(
            source, target, "go", mutate_sample(rng, GUARDS), mutate_sample(rng, EFFECTS)
        )
        for source, target in (("Off", "On"), ("On", "Off"))
    )
    path.write_text(build_pump("".join(transitions)), encoding="utf-8")
    files = render_package(build_model(ModelSource(path)).get_compilation())
    for text in (text for name, text in files.items() if name.endswith(".py")):
        assert "canary" not in {getattr(node, "id", "") for node in ast.walk(ast.parse(text))}
    assert_init_changes_nothing(path)


@pytest.mark.parametrize(
    ("guard", "effect"),
    [("count < MAX", "iCount++;"), ("mode == Modes::MANUAL", ""), ("level > 2", "n = n + speed;")],
    ids=["near an assumed attribute", "near an assumed input", "attribute before input"],
)
def test_init_preserves_translations_and_observation_order(tmp_path, guard, effect):
    path = tmp_path / "pump.xmi"
    path.write_text(build_pump(build_transition("Off", "Off", "go", guard, effect)))
    assert_init_changes_nothing(path)


def test_init_update_preserves_crlf_line_endings(tmp_path):
    path, marks_path = tmp_path / "pump.xmi", tmp_path / "pump.marks.toml"
    path.write_text(build_pump(build_transition("Off", "On", "go", "ready")))
    marks_path.write_bytes(b"[Task]\r\nhorizon = 5\r\n")
    run_init(path, "--update")
    content = marks_path.read_bytes()
    assert content.count(b"\r\n") == content.count(b"\n") > 2
