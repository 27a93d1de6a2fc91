"""Atomic writes, and the validation of output paths."""

import os

import pytest

from umlrl import ModelError
from umlrl.runtime.storage.files import validate_output_path, write_atomically


def test_overwritten_file_keeps_its_permissions(tmp_path):
    (tmp_path / "private").touch(0o600)
    write_atomically(tmp_path / "private", b"new")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_atomically(tmp_path / "pipe", b"through")
        assert pipe.read() == b"through"


def test_output_path_below_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    validate_output_path(tmp_path / "new" / "directory" / "output")
    with pytest.raises(ModelError, match="file is not a writable directory"):
        validate_output_path(tmp_path / "file" / "output")


def test_only_an_existing_output_path_must_be_replaceable(tmp_path):
    path = tmp_path / "output"
    validate_output_path(path, "a report", lambda _: False)
    path.touch()
    validate_output_path(path, "a report", lambda _: True)
    with pytest.raises(ModelError, match=r"Cannot overwrite .*output: it is not a report"):
        validate_output_path(path, "a report", lambda _: False)
