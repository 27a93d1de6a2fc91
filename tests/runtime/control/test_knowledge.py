"""The knowledge base: edits of the model, crashes, other processes and other files."""

import multiprocessing
import random
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from runtime.control.cases import BROKEN, FUSE, SAFE, build_box_state
from stored.files import restore_database

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.control.knowledge import KnowledgeBase, KnowledgeVersion
from umlrl.runtime.control.results import AnswerTable, LearningResult, StateAnswer

# A plain fork of a multi-threaded pytest worker may deadlock. Preloading keeps each start fast.
FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(["runtime.control.test_knowledge"])
BATCH_SIZE = 50


def execute_sql(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


@pytest.fixture
def knowledge_copy(learned, tmp_path):
    return Path(shutil.copy(learned[0], tmp_path))


def write_edited_model(festo, directory, *changes):
    text = festo.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (directory / "festo.use").write_text(text)
    shutil.copy(festo.with_suffix(".soil"), directory)
    return directory / "festo.use"


def test_new_parameters_are_solved_and_old_answers_retained(festo, knowledge_copy):
    controller = umlrl.Controller(festo, knowledge_copy, parameters={"line.failureChance": 0.04})
    assert controller.decide(BROKEN).learning.contexts > 4000
    controller.adapt({"line.failureChance": 0.02})
    assert controller.decide(BROKEN).learning is None


def test_answer_for_older_model_version_is_not_executed(festo, knowledge_copy, tmp_path):
    # The literals get other codes, and one drill alone can now follow a shorter period.
    path = write_edited_model(
        festo,
        tmp_path,
        ("{ Stopped, Light1, Light2, Medium, High }", "{ High, Medium, Light2, Light1, Stopped }"),
        ("drillPeriod : Integer init: 5", "drillPeriod : Integer init: 4"),
    )
    state = BROKEN | {"dm2.Status": "running", "line.p": 4}
    assert umlrl.Controller(festo, knowledge_copy).step(state) == "line.p.increase()"
    decision = umlrl.Controller(path, knowledge_copy).decide(state)
    assert decision.action == umlrl.solve(path).action(state) == "line.switchTo(Light2)"


def test_verdicts_are_not_transferred_between_parameter_values(model_file, tmp_path):
    path, file, no_delivery = model_file(FUSE), tmp_path / "k.db", {"box.delivery": 0.0}
    assert umlrl.Controller(path, file).step(build_box_state(spares=0)) == "noAction"
    assert (
        umlrl.Controller(path, file, parameters=no_delivery)
        .decide(build_box_state(spares=0))
        .action
        is None
    )
    rare = umlrl.Controller(path, file, parameters={"box.delivery": 0.001})
    assert rare.step(build_box_state(spares=0)) == "noAction"
    stored = umlrl.Controller(path, file, parameters=no_delivery).decide(build_box_state(spares=0))
    assert (stored.action, stored.learning) == (None, None)


def test_format_1_knowledge_base_is_readable(model_file, tmp_path):
    restore_database("knowledge.sql", tmp_path / "old.db")
    controller = umlrl.Controller(model_file(FUSE), tmp_path / "old.db")
    assert controller.step(build_box_state(spares=2)) == "box.replace()"

    [[made_for]] = execute_sql(tmp_path / "old.db", "SELECT made_for FROM versions WHERE id = 1")
    old = KnowledgeVersion(KnowledgeBase(tmp_path / "old.db"), controller.plant.metadata, made_for)
    state, answers = controller.plant.create_state(), []
    for spares in range(3):
        state.set_variables(build_box_state(spares), from_instance=True)
        answers.append(old.find_answer(state).action)
    assert answers == [None, "box.replace()", "box.replace()"]
    assert old.load_table(10).q_values.find_greedy()[1].tolist() == [9.9778859, 8.6156269]


def write_results(path, metadata, name, stored_count, max_count=None):
    """Store one result after another, each for its own version, and count them."""
    database = KnowledgeBase(path)
    for index in range(max_count) if max_count else count():
        knowledge = KnowledgeVersion(database, metadata, f"{name} {index}")
        keys = np.arange(BATCH_SIZE)[:, np.newaxis] << knowledge.layout.tag_bits
        answers = AnswerTable.from_actions(keys, np.zeros(BATCH_SIZE, int), np.ones(BATCH_SIZE))
        knowledge.store_result(LearningResult(StateAnswer(None), answers))
        stored_count.value += 1


def count_rows_by_version(path):
    KnowledgeBase(path).close()
    sql = "SELECT count(context) FROM versions LEFT JOIN contexts ON id = version GROUP BY id"
    return [size for (size,) in execute_sql(path, sql)]


def test_knowledge_base_survives_killed_writer(festo, tmp_path):
    metadata, rng = load_plant(festo).metadata, random.Random(0)
    for index in range(10):
        path, stored_count = tmp_path / f"{index}.db", FORK.RawValue("i")
        for name in range(4):
            writer = FORK.Process(target=write_results, args=(path, metadata, name, stored_count))
            writer.start()
            # Once while the file is made, and then while a transaction is open.
            marker_path, deadline = Path(f"{path}-journal") if name else path, time.monotonic() + 5
            while not marker_path.exists() and time.monotonic() < deadline:
                time.sleep(1e-4)
            time.sleep(rng.uniform(0, 0.01) * rng.random())
            writer.kill()
            writer.join()
            assert writer.exitcode == -9
            sizes = count_rows_by_version(path)
            assert set(sizes) <= {BATCH_SIZE}
            assert len(sizes) >= stored_count.value
    assert umlrl.Controller(festo, path).step(SAFE) == "noAction"


def test_concurrent_processes_create_and_write_knowledge_base(festo, tmp_path):
    path, metadata = tmp_path / "k.db", load_plant(festo).metadata
    writers = [
        FORK.Process(target=write_results, args=(path, metadata, name, FORK.RawValue("i"), 15))
        for name in ("one", "one", "two", "three")
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 4
    assert count_rows_by_version(path) == [BATCH_SIZE] * 45


def test_learned_answers_are_visible_to_other_controller(model_file, tmp_path):
    first, second = (umlrl.Controller(model_file(FUSE), tmp_path / "k.db") for _ in range(2))
    assert first.decide(build_box_state(spares=1)).learning
    assert second.decide(build_box_state(spares=1)) == first.decide(build_box_state(spares=1))


def overwrite_bytes(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def replace_with_other_database(path):
    path.unlink()
    execute_sql(path, "CREATE TABLE orders (id)")


CORRUPTIONS = {
    "text": (lambda path: path.write_text("my notes\n" * 100), "not a knowledge base"),
    "one byte": (lambda path: path.write_text("\n"), "not a knowledge base"),
    "another database": (replace_with_other_database, "not a knowledge base"),
    "newer": (lambda path: execute_sql(path, "PRAGMA user_version = 3"), "has format 3"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
    "a page wiped": (lambda path: overwrite_bytes(path, 40_960, bytes(4096)), "damaged"),
    "a table dropped": (lambda path: execute_sql(path, "DROP TABLE contexts"), "damaged"),
    "a letter changed": (
        lambda path: overwrite_bytes(path, path.read_bytes().rindex(b"dm2.start()"), b"dm1"),
        "damaged",
    ),
    "no UTF-8": (
        lambda path: overwrite_bytes(path, path.read_bytes().rindex(b"dm2.start()"), b"\xff"),
        "damaged",
    ),
}


@pytest.mark.parametrize(("corrupt_file", "message"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_unrelated_or_corrupt_file_is_rejected_and_unchanged(
    festo, knowledge_copy, corrupt_file, message
):
    corrupt_file(knowledge_copy)
    before = knowledge_copy.read_bytes()
    with pytest.raises(umlrl.ModelError, match=message):
        umlrl.Controller(festo, knowledge_copy)
    assert knowledge_copy.read_bytes() == before
    assert [*knowledge_copy.parent.iterdir()] == [knowledge_copy]


def test_answer_corrupted_after_opening_is_not_executed(festo, knowledge_copy):
    controller = umlrl.Controller(festo, knowledge_copy)
    execute_sql(knowledge_copy, "UPDATE contexts SET action = 'noAction'")
    with pytest.raises(umlrl.ModelError, match="damaged"):
        controller.step(BROKEN)


@pytest.mark.parametrize("name", ["file/k.db", "."])
def test_unusable_knowledge_path_is_reported(festo, tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(umlrl.ModelError, match=r"Cannot write|can(no|')t be used"):
        umlrl.Controller(festo, tmp_path / name)
