"""The `check` command, and the error handling that all commands share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model


def test_check_json_has_model_summary_and_mdp(umlrl):
    result = json.loads(umlrl("check", "festo.use", "--json"))
    assert result["model"]["classes"] == ["Drill", "Line"]
    assert result["variables"] == ["dm1.Status", "dm2.Status", "line.mode", "line.np", "line.p"]
    assert len(result["actions"]) == 12
    assert result["problems"] == []


def test_check_json_has_model_summary_despite_analysis_error(umlrl):
    Path("m.use").write_text(
        "model M\nclass A attributes on : Boolean operations f(x : OclAny) post: on = (x = 1) end"
    )
    result = json.loads(umlrl("check", "m.use", "--json", code=1))
    assert result["model"]["operations"] == 1
    (diagnostic,) = result["problems"]
    assert (diagnostic["severity"], diagnostic["file"], diagnostic["line"]) == ("error", "m.use", 2)


def test_check_reports_runtime_error_from_rollout(umlrl):
    output = umlrl("check", "festo.use", "--set", "line.failureChance=1.5", code=1)
    assert "festo.use:18: error: the probability of Drill::fail is 1.5" in output
    assert "= running" in output


def test_runtime_error_without_location_is_reported_at_event(umlrl):
    model = Path("festo.use")
    model.write_text(model.read_text().replace('max="12", edge="block"', 'max="12"'))
    line = model.read_text().splitlines().index("  finishPiece()") + 1
    output = umlrl("check", "festo.use", code=1)
    assert any(f"festo.use:{n}: error: line.np would leave" in output for n in (line - 3, line))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["check", "nothing.use"], 1, "nothing.use"),
        (["check", "."], 1, "error"),
        (["check", "festo.soil"], 1, "festo.soil"),
        (["check", "festo.use", "--instance", "nothing.soil"], 1, "nothing.soil"),
        (["check", "festo.use", "--set", "line.failurChance=1"], 1, "Did you mean"),
        (["check", "festo.use", "--set", "line.failureChance"], 2, "has no `=`"),
        (["generate", "festo.use", "-o", "festo.soil/inside"], 1, "festo.soil"),
        (["generate", "festo.use", "--templates", "nothing"], 1, "nothing"),
        (["eval", "festo.use", "-line.np - 1"], 0, "-1 : Integer"),
        (["eval", "festo.use"], 2, "one EXPRESSION"),
        (["eval", "1", "--jsn"], 2, "No such option"),
        (["check"], 2, "Missing argument"),
    ],
)
def test_bad_input_gets_message_and_exit_code(umlrl, arguments, code, message):
    assert message in umlrl(*arguments, code=code)


@pytest.mark.parametrize(
    ("arguments", "slow_module"),
    [
        (["--help"], "numpy"),
        (["train", "--help"], "numpy"),
        (["check", "festo.use"], "numba"),
        (["eval", "festo.use", "line.np"], "numpy"),
    ],
)
def test_quick_commands_avoid_slow_imports(umlrl, arguments, slow_module):
    command = [sys.executable, "-X", "importtime", "-m", "umlrl", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click" in imports
    assert f" {slow_module}" not in imports


def test_nonterminating_invariant_is_reported_as_diagnostic(umlrl):
    Path("m.use").write_text(
        "model M class A operations f() : Boolean = f() end constraints context A inv: f()"
    )
    (diagnostic,) = json.loads(umlrl("check", "m.use", "--json", code=1))["problems"]
    assert "may never end" in diagnostic["message"]


def test_every_valid_corpus_model_compiles_or_reports_errors(corpus):
    rows = map(json.loads, (corpus / "use" / "models.jsonl").read_text().splitlines())
    builds = [
        build_model(ModelSource(corpus / "use" / row["file"])) for row in rows if row["valid"]
    ]
    assert all(build.compilation or build.diagnostics.errors for build in builds)
    assert sum(not build.diagnostics.errors for build in builds) > 200
