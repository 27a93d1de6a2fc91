"""A process that is killed at any point of a write leaves nothing that breaks the next write."""

import multiprocessing
import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import pytest

from umlrl.codegen.packaging import writer
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.storage.files import open_atomically, write_atomically

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL"),
    # The children inherit closures, so they must be forks. They only write files, and use no lock
    # that another thread of the pytest worker holds.
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning"),
]

LAMP = """
model Lamp
class Lamp attributes @Range(min="0", max="{limit}") @Reconfigurable() level : Integer init: 0 end
constraints context Lamp @Goal() inv Bright: level = {limit}
"""
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def run_until_killed(function, event_index):
    """Run `function` in a child that dies at its n-th file operation. Return whether it died."""

    def run():
        indices = count()

        def kill_at_event(event, _):
            if event in FILE_EVENTS and next(indices) == event_index:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill_at_event)
        function()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def read_tree(directory):
    return {
        path.relative_to(directory): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }


@pytest.mark.parametrize("initial", ["absent", "empty", "older"])
def test_generate_succeeds_after_kill_at_any_point(initial, model_file, tmp_path, monkeypatch):
    builds = [build_model(ModelSource(model_file(LAMP.format(limit=limit)))) for limit in (1, 2, 3)]
    rendered = {id(build.compilation): writer.render_package(build.compilation) for build in builds}
    monkeypatch.setattr(writer, "render_package", lambda compilation, *_: rendered[id(compilation)])
    monkeypatch.setattr(writer, "format_sources", dict)
    older, killed, latest = builds
    output, expected = tmp_path / "output", tmp_path / "expected"
    writer.generate_package(latest.compilation, expected)
    for event_index in count():
        shutil.rmtree(output, ignore_errors=True)
        if initial == "empty":
            (output / "lamp").mkdir(parents=True)
        elif initial == "older":
            writer.generate_package(older.compilation, output)
        if not run_until_killed(
            lambda: writer.generate_package(killed.compilation, output), event_index
        ):
            break
        if (output / "lamp" / "process.json").exists():
            names = ["process.json", "dynamics.py", "steps.py"]
            actual = [(output / "lamp" / name).read_text() for name in names]
            assert actual in [[files[name] for name in names] for files in rendered.values()]
        writer.generate_package(latest.compilation, output)
        assert read_tree(output) == read_tree(expected), event_index
    assert event_index > 20


def test_write_removes_staging_file_of_killed_writer(tmp_path):
    path, leftover_count = tmp_path / "data", 0
    for event_index in count():
        path.write_bytes(b"old")
        if not run_until_killed(lambda: write_atomically(path, b"new"), event_index):
            break
        assert path.read_bytes() in (b"old", b"new")
        leftover_count += len(read_tree(tmp_path)) - 1
        write_atomically(path, b"next")
        assert read_tree(tmp_path) == {Path("data"): b"next"}
    assert leftover_count


def test_write_keeps_staging_file_of_live_writer(tmp_path):
    with open_atomically(tmp_path / "first") as file:
        file.write(b"1")
        write_atomically(tmp_path / "second", b"2")
    assert read_tree(tmp_path) == {Path("first"): b"1", Path("second"): b"2"}
