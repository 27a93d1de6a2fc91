"""Writing a package, and writing it again."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from paths import TESTS

from umlrl.api import load_plant
from umlrl.runtime.core.estimates import PACKAGED_ESTIMATES_FILE

PACKAGE = Path("generated/festo")


def read_files(directory=PACKAGE):
    paths = (path for path in directory.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(directory): path.read_bytes() for path in paths if path.is_file()}


def edit_file(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def run_python(*arguments, **settings):
    process = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **settings
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("name", ["festo/festo.xmi", "lake/lake.use", "flowline/flowline.use"])
def test_committed_packages_are_current(umlrl, models, name):
    umlrl("generate", models / name)
    (package,) = Path("generated").iterdir()
    assert read_files(package) == read_files(models.parent / package), "run `make generated`"


def test_generation_is_independent_of_hash_seed(umlrl):
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        run_python("-m", "umlrl", "generate", "festo.use", "-o", seed, env=environment)
    assert read_files(Path("1")) == read_files(Path("2"))


def test_packages_pass_ruff_and_mypy(umlrl, models):
    zoo = TESTS / "codegen" / "zoo.use"
    domains = models / "workflows", models / "recipes"  # These describe workflows, and no plants.
    plants = [path for path in models.glob("*/*.use") if path.parent not in domains]
    for path in [*plants, *models.glob("*/*.xmi"), zoo]:
        umlrl("generate", path)
    run_python("-m", "ruff", "check", "--isolated", "generated")
    run_python("-m", "ruff", "format", "--isolated", "--check", "generated")
    settings = ["--config-file", models.parent / "pyproject.toml"]
    cache = ["--cache-dir", models.parent / ".mypy_cache"]
    environment = os.environ | {"MYPYPATH": str(models.parent)}
    run_python("-m", "mypy", *settings, *cache, "generated", env=environment)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("-- Pieces waiting", "-- A\n-- longer comment on the pieces", "the process is unchanged"),
        ('max="12"', 'max="15"', "changed variable: line.np, from 0..12 (edge block) to 0..15"),
        ("  rush()\n", "  rush()\n  wait() begin end\n", "new action: line.wait()"),
        ('discount="0.9"', 'discount="0.8"', "changed task: discount, from 0.9 to 0.8"),
        ("init: 0.02", "init: 0.1", "changed parameter: line.failureChance, from 0.02 to 0.1"),
        ("drillPeriod : Integer init: 5", "drillPeriod : Integer init: 4", "Line::drillPeriod"),
        ("np > 0", "np > 1", "changed: the guard of Line::rush"),
        ("np@pre + 1", "np@pre + 2", "changed: the effect of Line::order"),
        ('"0.05")\n  repair', '"0.5")\n  repair', "changed: the probability of Drill::repair"),
    ],
)
def test_regeneration_describes_changes(umlrl, old, new, expected):
    assert (
        umlrl("generate", "festo.use") == f"Wrote {PACKAGE}: 5 variables, 12 actions, 7 events.\n"
    )
    edit_file("festo.use", old, new)
    changes = umlrl("generate", "festo.use").splitlines()[1:]
    assert any(expected in line for line in changes), changes


def test_regeneration_preserves_user_files(umlrl):
    umlrl("generate", "festo.use")
    for name in ("custom.py", "notes.txt"):
        (PACKAGE / name).write_text("# mine")
    edit_file("festo.use", "np > 0", "np > 1")
    umlrl("generate", "festo.use", "--force")
    assert {(PACKAGE / name).read_text() for name in ("custom.py", "notes.txt")} == {"# mine"}


def test_edited_file_is_overwritten_only_with_force(umlrl):
    umlrl("generate", "festo.use")
    original = read_files()
    edit_file(PACKAGE / "rewards.py", "10.0", "20.0")
    edited = read_files()
    assert "lose your edits to generated/festo/rewards.py" in umlrl("generate", "festo.use", code=1)
    assert read_files() == edited
    umlrl("generate", "festo.use", "--force")
    assert read_files() == original


def test_changed_line_endings_do_not_count_as_edits(umlrl):
    umlrl("generate", "festo.use")
    for name, data in read_files().items():
        (PACKAGE / name).write_bytes(data.replace(b"\n", b"\r\n"))
    assert "unchanged" in umlrl("generate", "festo.use")


def test_foreign_directory_is_not_written_without_force(umlrl):
    PACKAGE.mkdir(parents=True)
    (PACKAGE / "env.py").write_text("# mine")
    assert "not a generated package" in umlrl("generate", "festo.use", code=1)
    assert read_files() == {Path("env.py"): b"# mine"}


def test_failed_generation_leaves_old_package_unchanged(umlrl, monkeypatch):
    umlrl("generate", "festo.use")
    original = read_files()
    edit_file("festo.use", "np > 0", "nq > 0")
    assert "Did you mean `np`?" in umlrl("generate", "festo.use", code=1)
    edit_file("festo.use", "nq > 0", "np > 1")
    write = Path.write_bytes

    def write_to_full_disk(path, data):
        if path.name == "steps.py" and "generated" in path.parts:
            raise OSError(28, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    assert "No space left" in umlrl("generate", "festo.use", code=1)
    assert read_files() == original


def test_standalone_package_installs_and_runs_without_umlrl(umlrl):
    umlrl("generate", "festo.use", "--standalone")
    (PACKAGE / PACKAGED_ESTIMATES_FILE).touch()
    wheels = Path("wheels").resolve()
    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", wheels, cwd=PACKAGE)
    run_python("-m", "zipfile", "-e", *wheels.iterdir(), "site")
    assert Path("site/festo", PACKAGED_ESTIMATES_FILE).exists()
    script = "import runpy, sys; sys.modules['umlrl'] = None; "
    script += "runpy.run_module('festo', run_name='__main__')"
    assert "4,680" in run_python("-c", script, "solve", cwd="site")
    umlrl("generate", "festo.use")
    assert not (PACKAGE / "runtime").exists()


def test_templates_replace_and_add_files(umlrl):
    Path("mine").mkdir()
    Path("mine/README.md.jinja").write_text("# {{ title }}\n")
    Path("mine/names.txt.jinja").write_text("{{ process.actions[1] }}\n")
    umlrl("generate", "festo.use", "--templates", "mine")
    assert (PACKAGE / "README.md").read_text() == "# Festo\n"
    assert (PACKAGE / "names.txt").read_text() == "dm1.start()\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("env.py.jinja", "\n{% if %}", "env.py.jinja:2: error"),
        ("env.py.jinja", "{{ titel }}", "'titel' is undefined"),
        ("env.py.jinja", "def (", "invalid Python"),
        ("env.py", "", "Did you mean `env.py.jinja`?"),
        ("notes.txt", "", "has no templates"),
    ],
)
def test_broken_template_is_reported(umlrl, name, text, message):
    Path("mine").mkdir()
    Path("mine", name).write_text(text)
    assert message in umlrl("generate", "festo.use", "--templates", "mine", code=1)
    assert not PACKAGE.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_watch_regenerates_and_survives_model_error(umlrl):
    command = [sys.executable, "-u", "-m", "umlrl", "generate", "festo.use", "--watch"]
    # A shell that runs the tests in the background hands down an ignored SIGINT.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: (signal.signal(signal.SIGINT, signal.SIG_DFL), signal.alarm(60)),
    ) as watcher:

        def read_until_idle():
            lines = []
            while (line := watcher.stdout.readline()) and not line.startswith("Watching"):
                lines.append(line)
            return "".join(lines)

        assert "Wrote" in read_until_idle()
        edit_file("festo.use", "np > 0", "nq > 0")
        assert "Did you mean" in read_until_idle()
        edit_file("festo.use", "nq > 0", "np > 0")
        assert "unchanged" in read_until_idle()
        edit_file("festo.soil", "dm2", "spare")
        assert "new action: spare.start()" in read_until_idle()
        watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0


def test_model_hash_matches_package_and_ignores_comments(umlrl):
    umlrl("generate", "festo.use", "--standalone")
    script = "import festo; print(festo.PLANT.model_hash)"
    edit_file("festo.use", "-- Pieces waiting", "-- One more line.\n-- Pieces waiting")
    assert run_python("-c", script, cwd="generated").strip() == load_plant("festo.use").model_hash
    before = load_plant("festo.use").model_hash
    edit_file("festo.use", "np > 0", "np > 1")
    assert load_plant("festo.use").model_hash != before
