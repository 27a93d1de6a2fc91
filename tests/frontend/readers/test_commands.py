"""The commands `convert`, `init` and `check` on imported models."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from frontend.readers.samples import build_pump, build_transition

from umlrl.cli import main
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

MODELS = ["cartpole/cartpole.use", "festo/festo.use", "lake/lake.use", "sysadmin/sysadmin.use"]
MODELS += ["flowline/flowline.use", "plant6/plant6.use"]


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def format_metadata(path):
    """Return the MDP metadata of the model at `path` as text, without source locations."""
    metadata_text = repr(build_model(ModelSource(Path(path))).get_compilation().metadata)
    return re.sub(r"\w+\.(use|xmi|uml):\d+", "", metadata_text)


@pytest.mark.parametrize("model", MODELS)
def test_round_trip_conversion_preserves_mdp_metadata(models, model):
    assert run_cli("convert", models / model, "-o", "there/m.xmi").stderr == ""
    assert run_cli("convert", "there/m.xmi", "-o", "back/m.use").stderr == ""
    assert (
        format_metadata("there/m.xmi")
        == format_metadata("back/m.use")
        == format_metadata(models / model)
    )


def test_nested_machine_converts_to_xmi_but_needs_lossy_for_use(models):
    model = models / "autoclave" / "autoclave.xmi"
    assert run_cli("convert", model, "-o", "m.uml").stderr == ""
    assert format_metadata("m.uml") == format_metadata(model)
    assert "`Cycle` is left out" in run_cli("convert", model, "-o", "flat.use", exit_code=1).stderr
    assert not Path("flat.use").exists()
    assert "`Cycle` is left out" in run_cli("convert", model, "-o", "flat.use", "--lossy").stderr
    assert Path("flat.use").exists()


def test_convert_writes_nothing_if_an_output_file_exists(models):
    Path("m.soil").write_text("mine")
    stderr = run_cli("convert", models / "festo" / "festo.use", "-o", "m.use", exit_code=1).stderr
    assert "already m.soil" in stderr
    assert (Path("m.soil").read_text(), Path("m.use").exists()) == ("mine", False)
    run_cli("convert", models / "festo" / "festo.use", "-o", "m.use", "--force")
    assert "Drill" in Path("m.soil").read_text()


def test_init_lists_missing_entries_and_overwrites_only_with_force():
    content = build_pump(build_transition("Off", "On", "go", "level >= 2 && a == 0"))
    Path("p.xmi").write_text(content.replace("uml:Pseudostate", "uml:State"))
    Path("p.marks.toml").write_text(existing_marks := '["Pump::level"]\ntype = "Integer"')
    assert "--force" in run_cli("init", "p.xmi", exit_code=1).stderr
    assert Path("p.marks.toml").read_text() == existing_marks
    run_cli("init", "p.xmi", "--force")
    lines = Path("p.marks.toml").read_text().splitlines()
    assert '["Pump::level"]' in lines
    assert '# ["Pump::a"]' not in lines


def test_ecore_model_with_instance_and_ocl_evaluates_and_converts(corpus):
    for name in ("Tutorial.ecore", "Tutorial.xmi"):
        shutil.copy(corpus / "xmi" / "ecore" / "tutorial" / name, name)
    Path("more.ocl").write_text("context Book def: spare : Integer = copies - loans->size()")
    query = "Book.allInstances()->any(name = 'b2').spare"
    assert run_cli("eval", "Tutorial.ecore", query, "--ocl", "more.ocl").stdout == "-1 : Integer\n"
    run_cli("convert", "Tutorial.ecore", "--ocl", "more.ocl", "-o", "library.use")
    assert run_cli("eval", "library.use", query).stdout == "-1 : Integer\n"


def test_check_prints_json_for_truncated_file():
    Path("p.xmi").write_text(build_pump("")[:400])
    report = json.loads(run_cli("check", "--json", "p.xmi", exit_code=1).stdout)
    assert report["model"] is None
    assert "not well-formed" in report["problems"][0]["message"]
