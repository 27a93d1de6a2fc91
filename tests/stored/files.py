"""The stored files in this directory. Databases are SQL scripts, which can be read and diffed."""

import sqlite3
from contextlib import closing
from pathlib import Path

STORED_DIRECTORY = Path(__file__).parent


def restore_database(script, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((STORED_DIRECTORY / script).read_text())
    return path
