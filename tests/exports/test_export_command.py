import json
import shutil

import pytest

from umlrl.runtime.decisions import table


@pytest.fixture
def oven(case):
    return case("autoclave").path


@pytest.mark.parametrize(
    "options", [[], ["-o", "x.txt"], ["--to", "java"], ["--to", "c", "--within", "1"]], ids=str
)
def test_invalid_export_options_are_usage_errors(cli, oven, options):
    assert cli("export", oven, *options).exit_code == 2


def test_output_file_equals_standard_output(cli, oven, tmp_path):
    statistics = json.loads(cli("export", oven, "-o", "oven.st", "--json").output)
    assert (statistics["to"], statistics["states"], statistics["answered"]) == ("st", 27, 27)
    assert cli("export", oven, "--to", "st").output == (tmp_path / "oven.st").read_text()


def test_only_earlier_export_is_overwritten_without_force(cli, oven, tmp_path):
    (user_path := tmp_path / "mine.c").write_text("int main;")
    assert "Overwrite it with --force" in cli("export", oven, "-o", user_path).stderr
    assert user_path.read_text() == "int main;"
    assert cli("export", oven, "-o", user_path, "--force").exit_code == 0
    assert cli("export", oven, "-o", user_path).exit_code == 0


def test_script_cannot_replace_model_instance(cli, oven, tmp_path):
    shutil.copy(oven, tmp_path)
    result = cli("simulate", oven.name, "--soil", "autoclave.soil")
    assert result.exit_code == 1
    assert "is read with autoclave.xmi" in result.stderr
    assert not (tmp_path / "autoclave.soil").exists()


def test_model_past_the_controllers_node_limit_is_not_exported_as_exact(cli, oven, monkeypatch):
    monkeypatch.setattr(table, "MAX_NODES", 5)
    result = cli("export", oven, "--to", "c")
    assert result.exit_code == 1
    assert "run `train` first" in result.stderr
    findings = json.loads(cli("verify", oven, "--json").stdout)["findings"]
    assert "too_large" in [finding["kind"] for finding in findings]


def test_unsolvable_model_exports_trained_policy(cli, case):
    tank = case("tank").path
    result = cli("export", tank, "--to", "c")
    assert result.exit_code == 1
    assert "run `train` first" in result.stderr
    cli("train", tank, "--steps", 2000)
    assert "Wrote tank.c: tank.policy as a tree" in cli("export", tank, "-o", "tank.c").output
