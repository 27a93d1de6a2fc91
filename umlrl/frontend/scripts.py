"""Run a `.soil` or `.cmd` script of USE shell commands."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from umlrl.frontend.session import ShellSession
from umlrl.frontend.syntax.files import read_text
from umlrl.frontend.syntax.parser import is_incomplete
from umlrl.frontend.syntax.tree import SourceText
from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.errors import suggest_name

# These commands only print, so skipping them does not change the instance.
_DISPLAY_COMMANDS = {"check", "info", "help", "echo", "step", "delay", "coverage", "plugins"}
_INCLUDE_COMMANDS = {"open", "read", "readq"}
_QUIT_COMMANDS = {"q", "quit", "exit"}
_UNSUPPORTED_COMMANDS = {"undo", "redo", "gen", "constraints", "reopen"}
_COMMANDS = {"reset"}.union(
    _DISPLAY_COMMANDS, _INCLUDE_COMMANDS, _QUIT_COMMANDS, _UNSUPPORTED_COMMANDS
)

_COMMENT_PATTERN = re.compile(
    r"""'(?:[^'\\\n]|\\.)*+'|(?:--|//)[^\n]*|/\*.*?(?:(\*/)|\Z)""", re.DOTALL
)
_MAX_INCLUDE_DEPTH = 50
_MAX_ERRORS = 20


class ScriptRunner:
    """Run scripts in `session`, and report the commands that fail to `diagnostics`."""

    def __init__(self, session: ShellSession, diagnostics: Diagnostics) -> None:
        self.session = session
        self.diagnostics = diagnostics
        self.files: list[str] = []
        self.failure_count = 0
        self._open_files: list[Path] = []
        self._has_quit = False
        self._failed_names: set[str] = set()
        """The names in failed commands. Follow-up errors about them are suppressed."""

    def run_file(self, path: Path, reference: SourceLocation | None = None) -> None:
        """Run the script at `path`. `reference` is the command that includes it, if any."""
        text = read_text(path, self.diagnostics, reference)
        if text is None:
            self.failure_count += 1
            return
        self.files.append(str(path))
        self._open_files.append(path.resolve())
        for command in _split_commands(text):
            if self._has_quit or self.failure_count >= _MAX_ERRORS:
                break
            self._run_command(command, path)
        self._open_files.pop()

    def _run_command(self, command: Text, path: Path) -> None:
        text, location = command.text, command.location
        keyword = text.split(maxsplit=1)[0]
        if text.startswith("!"):
            soil = text.lstrip("!")
            column = location.column + len(text) - len(soil)
            self._execute_soil(Text(soil, replace(location, column=column, length=len(soil))))
        elif keyword in _INCLUDE_COMMANDS:
            self._include_file(path, text[len(keyword) :], location)
        elif keyword in _QUIT_COMMANDS:
            self._has_quit = True
        elif keyword == "reset":
            defers = self.session.interpreter.defers_completions
            self.session = ShellSession(self.session.model, defers_completions=defers)
        elif keyword in _UNSUPPORTED_COMMANDS:
            self._report_error(location, f"the command `{keyword}` is not supported in an instance")
        elif keyword not in _DISPLAY_COMMANDS and text[0] not in "?:":
            hint = suggest_name(keyword, _COMMANDS)
            hint = hint or "A SOIL statement in a script begins with `!`."
            self._report_error(location, f"unknown command `{keyword[:40]}`", hint)

    def _execute_soil(self, soil: Text) -> None:
        try:
            self.session.execute(soil)
        except EvaluationError as error:
            is_other_file = error.location.file and error.location.file != soil.location.file
            origin = f"See {error.location.short_form}." if is_other_file else ""
            self._report_error(soil.location, error.reason, f"{error.context} {origin}".strip())
        except InvalidModel as error:
            follow_ups = {f"unknown name `{name}`" for name in self._failed_names}
            new_errors = [entry for entry in error.diagnostics if entry.message not in follow_ups]
            self.diagnostics.extend(new_errors)
            self.failure_count += bool(new_errors)
        else:
            return
        self._failed_names.update(re.findall(r"\w+", soil.text))

    def _include_file(self, path: Path, argument: str, location: SourceLocation) -> None:
        name = re.sub(r"^\s*-q\s|\s--.*", "", argument).strip().strip("\"'")
        target = path.parent / name
        if target.suffix == ".use":
            return  # The model is already loaded.
        if "\0" in name or not target.is_file():
            hint = "The path is relative to this file."
            self._report_error(location, f"there is no file {target}", hint)
        elif target.resolve() in self._open_files or len(self._open_files) > _MAX_INCLUDE_DEPTH:
            self._report_error(location, f"{target.name} is opened again while it is being read")
        else:
            self.run_file(target, location)

    def _report_error(self, location: SourceLocation, message: str, hint: str = "") -> None:
        self.diagnostics.add_error(location, message, hint)
        self.failure_count += 1


def _split_commands(script: Text) -> Iterator[Text]:
    r"""Yield the commands of `script`: one per line, or a block from a line `\` to a line `.`."""
    source_lines = script.text.split("\n")
    lines = _COMMENT_PATTERN.sub(_erase_block_comment, script.text).split("\n")
    start = 0
    while start < len(lines):
        line, end = lines[start].strip(), start + 1
        next_index = end
        if line == "\\":
            end = next((i for i in range(end, len(lines)) if lines[i].strip() == "."), len(lines))
            start = next((i for i in range(start + 1, end) if not _is_blank(lines[i])), end)
            next_index = end + 1
        elif line.startswith(("!", "?")):
            next_index = end = _find_command_end(lines, start)
        if start < end and not _is_blank(lines[start]):
            text = "\n".join(lines[start:end]).strip()
            column = len(lines[start]) - len(lines[start].lstrip()) + 1
            file, source_line = script.location.file, source_lines[start]
            yield Text(text, SourceLocation(file, start + 1, column, len(text), source_line))
        start = next_index


def _erase_block_comment(match: re.Match[str]) -> str:
    """Replace a closed block comment, which may contain whole commands, by spaces."""
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]


def _is_blank(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("--", "//"))


def _find_command_end(lines: list[str], start: int) -> int:
    """Return the index after a command's last line. An incomplete one runs to the next command."""
    end = start + 1
    while end < len(lines) and (_is_blank(lines[end]) or not _is_command_start(lines[end])):
        end += 1
    if all(map(_is_blank, lines[start + 1 : end])):
        return start + 1
    line = lines[start].strip()
    symbol = "command" if line.startswith("!") else "expression"
    return end if is_incomplete(SourceText(line.lstrip("!?")), symbol) else start + 1


def _is_command_start(line: str) -> bool:
    return line.lstrip()[0] in "!?:\\" or line.split(maxsplit=1)[0] in _COMMANDS
