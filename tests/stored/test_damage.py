"""Each kind of stored file, with realistic corruptions, through each command that reads it."""

import json
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from stored.files import STORED_DIRECTORY, restore_database

import umlrl
from umlrl import ModelError
from umlrl.cli import main
from umlrl.runtime.control.knowledge import KnowledgeBase
from umlrl.runtime.core.estimates import PACKAGED_ESTIMATES_FILE, Estimates
from umlrl.studies.results import ResultsDatabase

ADAPT = "adapt drilling.bpmn --cases cases --broken mm_1"
READERS = {
    "tank.db": ["run tank.use"],
    "tank.results": ["sweep tank.use", "compare tank.use"],
    "tank.estimates": [
        f"{name} tank.use" for name in ["run", "sweep", "compare", "report", "verify"]
    ],
    "tank.policy": [
        f"{name} tank.use --policy tank.policy" for name in ["run", "report", "verify", "estimate"]
    ],
    "a.agent": [f"{ADAPT} --agent a.agent"],
}
STORED_NUMBERS = {".db": b"8.6156269", ".results": b"4.25", ".estimates": b"2.2785"}


def flip_bit(path):
    """Flip one bit of a number, which leaves the file's structure intact."""
    data = bytearray(path.read_bytes())
    data[
        data.index(STORED_NUMBERS[path.suffix]) if path.suffix in STORED_NUMBERS else len(data) // 3
    ] ^= 1
    return data


def set_future_format(path):
    if path.suffix == ".estimates":
        return json.dumps(json.loads(path.read_bytes()) | {"format": 99}).encode()
    if path.suffix in (".db", ".results"):
        data = path.read_bytes()
        return data[:60] + (99).to_bytes(4) + data[64:]
    with np.load(path) as archive:
        arrays, file = dict(archive), BytesIO()
    header = json.dumps(json.loads(arrays["header"].tobytes()) | {"format": 99})
    np.savez(file, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    return file.getvalue()


def read_other_file_type(path):
    return Path("tank.results" if path.suffix == ".db" else "tank.db").read_bytes()


WRONG_TYPE = "is not a|holds no"
CORRUPTIONS = {
    "truncated by half": (lambda path: path.read_bytes()[: path.stat().st_size // 2], "damaged"),
    "missing tail": (lambda path: path.read_bytes()[:-30], "damaged"),
    "zeroed tail": (lambda path: path.read_bytes()[:-30] + bytes(30), "damaged"),
    "a bit flipped": (flip_bit, "damaged"),
    "empty": (lambda _: b"", "damaged"),
    "one byte": (lambda _: b"\n", WRONG_TYPE),
    "other file type": (read_other_file_type, WRONG_TYPE),
    "a later format": (set_future_format, "has format 99"),
}


@pytest.fixture
def directory(tmp_path, models, monkeypatch):
    for name in ("tank.use", "tank.estimates"):
        shutil.copy(STORED_DIRECTORY / name, tmp_path)
    shutil.copytree(models / "workflows", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    restore_database("knowledge.sql", "tank.db")
    restore_database("results.sql", "tank.results")
    return tmp_path


def create_file(name):
    if name == "a.agent":
        from umlrl.workflows.agent.policy import AdaptationAgent, AdaptationQNetwork

        AdaptationAgent(AdaptationQNetwork(2), ["", "word"], "Factory").save(name)
    elif source := {"tank.policy": "table.policy", "tank.estimates": "edited.estimates"}.get(name):
        shutil.copy(STORED_DIRECTORY / source, name)
    return Path(name)


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_is_reported_and_unmodified(directory, name, corruption):
    if corruption == "empty" and name in ("tank.db", "tank.results"):
        Path(name).write_bytes(b"")
        (KnowledgeBase if name == "tank.db" else ResultsDatabase)(Path(name)).close()
        assert Path(name).stat().st_size, "an empty file is initialized as a new database"
        return
    (change, cause), path = CORRUPTIONS[corruption], create_file(name)
    path.write_bytes(change(path))
    before = read_files(directory)
    for command in READERS[name]:
        result = run(command)
        assert (result.exit_code, result.stdout) == (1, ""), command
        assert name in result.stderr
        assert any(phrase in result.stderr for phrase in cause.split("|")), result.stderr
    assert read_files(directory) == before


def read_rows(kind, path):
    with closing(kind(path)) as database:
        tables = ["trials"] if kind is ResultsDatabase else ["versions", "contexts"]
        return [
            row for table in tables for row in database.connection.execute(f"SELECT * FROM {table}")
        ]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("tank.db", lambda path: read_rows(KnowledgeBase, path)),
        ("tank.results", lambda path: read_rows(ResultsDatabase, path)),
        ("tank.estimates", lambda path: Estimates.load(path).text),
    ],
)
def test_bit_flip_never_changes_read_content(directory, name, read):
    path, rng = create_file(name), np.random.default_rng(0)
    data, expected = path.read_bytes(), read(path)
    for offset in rng.permutation(np.flatnonzero(np.frombuffer(data, np.uint8)))[:400]:
        corrupted = bytearray(data)
        corrupted[offset] ^= 1 << rng.integers(8)
        path.write_bytes(corrupted)
        with suppress(ModelError):
            assert read(path) == expected, offset


CRASH_SCRIPT = """
import os, sqlite3
database = sqlite3.connect("tank.results", isolation_level=None)
database.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM trials")
database.executemany("INSERT INTO trials VALUES (?, '', '', 0)", ([n] for n in range(9999)))
os._exit(0)
"""


def test_crashed_transaction_is_rolled_back(directory):
    before = (directory / "tank.results").read_bytes()
    subprocess.run([sys.executable, "-c", CRASH_SCRIPT], check=True)
    assert (directory / "tank.results").read_bytes() != before
    assert len(read_rows(ResultsDatabase, directory / "tank.results")) == 2


def test_damaged_estimates_are_retrained_and_stale_ones_reported(directory):
    path = create_file("tank.estimates")
    path.write_bytes(flip_bit(path))
    assert run("estimate tank.use --rounds 1 --episodes 2").exit_code == 0
    text = (directory / "tank.use").read_text()
    (directory / "tank.use").write_text(f"-- A comment moves the lines.\n{text}")
    assert "warning" not in run("check tank.use").output
    (directory / "tank.use").write_text(text.replace("level@pre - 1", "level@pre - 2"))
    assert "tank.estimates was trained on another version" in run("check tank.use").stderr


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [('value="-1"', 'value="-2"', False), ("@pre - 1", "@pre - 3", True)],
)
def test_stale_estimates_are_measured_before_deployment(directory, old, new, is_refused):
    assert run("estimate tank.use").exit_code == 0
    Path("tank.use").write_text(Path("tank.use").read_text().replace(old, new))
    result = run("export tank.use --to c")
    assert result.exit_code == is_refused
    assert ("the rmse of Tank::next is" in result.stderr) == is_refused


def test_stale_estimates_warn_in_python_and_in_package(directory, recwarn):
    def get_package_stderr():
        assert run("generate tank.use -o .").exit_code == 0
        command = [sys.executable, "-c", "from tank.env import Env; Env()"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stderr

    Path("tank.estimates").unlink()
    estimates = umlrl.estimate("tank.use", rounds=1, episodes=2)
    assert run("generate tank.use -o .").exit_code == 0
    estimates.save("kept.estimates")
    shutil.copy("kept.estimates", Path("tank", PACKAGED_ESTIMATES_FILE))
    umlrl.make("tank.use", estimates=estimates)
    assert (get_package_stderr(), recwarn.list) == ("", [])
    Path("tank.use").write_text(Path("tank.use").read_text().replace("@pre - 1", "@pre - 2"))
    assert "was trained on another version" in get_package_stderr()
    for source in (estimates, "kept.estimates"):
        with pytest.warns(umlrl.ModelWarning, match="was trained on another version"):
            umlrl.make("tank.use", estimates=source)


@pytest.mark.parametrize(
    "corruption", ["truncated by half", "zeroed tail", "empty", "other file type"]
)
def test_corrupt_case_is_reported_and_skipped(directory, corruption):
    path = Path("cases/corrupt.bpmn")
    path.write_bytes(CORRUPTIONS[corruption][0](Path("cases/first-floor.bpmn")))
    before, result = path.read_bytes(), run(f"{ADAPT} --retain")
    assert (result.exit_code, path.read_bytes()) == (0, before)
    assert "corrupt.bpmn" in result.stderr and "excluded" in result.stderr
    Path("alone").mkdir()
    shutil.move(path, "alone")
    result = run("train-adapter --cases alone -o a.agent")
    assert result.exit_code == 1 and "corrupt.bpmn" in result.stderr


@pytest.mark.parametrize("output", ["tank.use", "tank.use/a.agent"])
def test_invalid_agent_output_is_rejected_before_training(directory, output):
    before, result = read_files(directory), run(f"train-adapter --cases absent -o {output} --force")
    assert (result.exit_code, read_files(directory)) == (1, before)
    assert output in result.stderr
