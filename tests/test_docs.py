"""Runs the examples of the README and the manual, and checks their output and exit codes."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from paths import ROOT

SHOW_EXIT_CODE = "echo $?"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/**/*.md"))]
BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def list_examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        (note, language, text)
        for note, language, text in blocks
        if note.startswith("file: ") or (language in RUNNERS and note != "not run")
    ]


def run_console(text, _names):
    """Run each `$` command. It must exit with 0, unless `$ echo $?` follows and shows its code."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    commands = COMMAND.findall(text)
    for (command, expected), (next_command, next_output) in pairwise([*commands, ("", "")]):
        if command == SHOW_EXIT_CODE:
            continue
        result = subprocess.run(
            command,
            shell=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUNBUFFERED": "1"},
            timeout=300,
        )
        actual = result.stdout
        assert "Traceback" not in actual, actual
        matches = doctest.OutputChecker().check_output(expected, actual, FLAGS)
        assert matches, f"$ {command}\n--- expected\n{expected}--- actual\n{actual}"
        expected_code = int(next_output) if next_command == SHOW_EXIT_CODE else 0
        assert result.returncode == expected_code, f"$ {command}\n{actual}"


def run_session(text, names):
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    test.globs, report = names, []
    doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(
        test, out=report.append, clear_globs=False
    )
    assert not report, "".join(report)


RUNNERS = {"console": run_console, "pycon": run_session, "python": exec}


@pytest.mark.parametrize(
    "page", [*filter(list_examples, PAGES)], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_examples_give_the_documented_output_and_exit_code(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    names = {"__name__": "example"}
    for note, language, text in list_examples(page):
        if note.startswith("file: "):
            file = tmp_path / note.removeprefix("file: ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        else:
            RUNNERS[language](text, names)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_and_the_readme_lists_every_page():
    linked_from_readme = set()
    for page in PAGES:
        text = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in list_anchors(target), (
                f"{page.name} links to {file}#{anchor}"
            )
            if page == PAGES[0]:
                linked_from_readme.add(target)
    assert linked_from_readme >= {page.resolve() for page in ROOT.glob("docs/*.md")}
