"""Represent errors, warnings and assumptions as values, so that one run can report them all."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal

from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.errors import ModelError

type Severity = Literal["error", "warning", "note"]

type MarksTables = Mapping[str, Mapping[str, Any]]
"""Tables of a marks file by name, as `tomllib` would return them."""

_EXCERPT_WIDTH = 120


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """Identify a span of an input file. Lines and columns start at 1, and 0 means unknown."""

    file: str = ""
    line: int = 0
    column: int = 0
    length: int = 1
    source_line: str = field(default="", compare=False, repr=False)
    """The line that `column` indexes. In XML it is the unescaped line of the OCL text."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def short_form(self) -> str:
        """The file name and line without the directory, which is the same on every machine."""
        return str(SourceLocation(PurePath(self.file).name, self.line))

    def format_excerpt(self) -> list[str]:
        """Return the source line and a line of carets under the span, if they are known."""
        if not self.source_line.strip():
            return []
        offset = (
            max(0, self.column - _EXCERPT_WIDTH // 2)
            if len(self.source_line) > _EXCERPT_WIDTH
            else 0
        )
        visible_text = (
            self.source_line[offset : offset + _EXCERPT_WIDTH].replace("\t", " ").rstrip()
        )
        lines = [f"{self.line or '':>5} | {visible_text}"]
        if self.column:
            indent = self.column - 1 - offset
            carets = "^" * max(1, min(self.length, len(visible_text) - indent))
            lines.append(f"{'':>5} | {' ' * indent}{carets}")
        return lines


UNKNOWN_LOCATION = SourceLocation()


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """Describe an error, warning or note, with its location and a hint on how to fix it."""

    severity: Severity
    message: str
    location: SourceLocation = UNKNOWN_LOCATION
    hint: str = ""

    def __str__(self) -> str:
        prefix = f"{self.location}: " if self.location.file else ""
        lines = [f"{prefix}{self.severity}: {self.message}", *self.location.format_excerpt()]
        lines += [f"{'':>5} = {line}" for line in self.hint.splitlines()]
        return "\n".join(lines)


class Limitation(Diagnostic):
    """Describe an error for a valid construct that umlrl does not support."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Assumption:
    """Describe a default for an underspecified element, which the marks file can confirm."""

    kind: AssumptionKind
    element: str
    """The name of its table in the marks file, such as `Oven::ovenOn();`."""
    location: SourceLocation
    message: str
    tables: MarksTables = field(default=frozendict(), compare=False)
    """The marks-file entries that state the same behavior explicitly.

    If there are none, the key `assume` in the element's table confirms the assumption.
    """


class InvalidModel(ModelError):
    """Signal that reading or compiling found errors, all of which are in `diagnostics`."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    @classmethod
    def from_message(cls, location: SourceLocation, message: str, hint: str = "") -> InvalidModel:
        """Create the exception for a single error."""
        return cls([Diagnostic("error", message, location, hint)])


class Diagnostics:
    """Collect diagnostics and assumptions in insertion order, without duplicates."""

    def __init__(self) -> None:
        self._diagnostics: dict[Diagnostic, None] = {}
        self._assumptions: dict[tuple[AssumptionKind, str], Assumption] = {}

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(self._diagnostics)

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Add each of `diagnostics` that is not already present."""
        self._diagnostics.update(dict.fromkeys(diagnostics))

    def add_error(self, location: SourceLocation, message: str, hint: str = "") -> None:
        """Record an error in the input."""
        self.extend([Diagnostic("error", message, location, hint)])

    def add_limitation(self, location: SourceLocation, message: str, hint: str = "") -> None:
        """Record an error for a valid construct that umlrl does not support."""
        self.extend([Limitation("error", message, location, hint)])

    def add_warning(self, location: SourceLocation, message: str, hint: str = "") -> None:
        """Record a warning, which does not stop compilation."""
        self.extend([Diagnostic("warning", message, location, hint)])

    def report_omission(self, location: SourceLocation, message: str, hint: str = "") -> None:
        """Warn that a part of the model does not run as written, and require a confirmation.

        `message` names the confirming table in users' marks files, so it must not be reworded.
        """
        self.add_warning(location, message, hint)
        self.add_assumption(Assumption(AssumptionKind.OMISSION, message, location, message))

    def add_note(self, location: SourceLocation, message: str, hint: str = "") -> None:
        """Record an informational note."""
        self.extend([Diagnostic("note", message, location, hint)])

    def add_assumption(self, assumption: Assumption) -> None:
        """Record `assumption`, unless its element already has one of the same kind."""
        self._assumptions.setdefault((assumption.kind, assumption.element), assumption)

    @property
    def assumptions(self) -> list[Assumption]:
        """All recorded assumptions, including those that an `assume` key confirms."""
        return list(self._assumptions.values())

    @property
    def errors(self) -> list[Diagnostic]:
        """The diagnostics whose severity is `error`."""
        return [diagnostic for diagnostic in self if diagnostic.severity == "error"]

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Catch an `InvalidModel` raised in the `with` block, and record its diagnostics."""
        try:
            yield
        except InvalidModel as error:
            self.extend(error.diagnostics)

    def raise_errors(self) -> None:
        """Raise `InvalidModel` if any error has been recorded."""
        if errors := self.errors:
            raise InvalidModel(errors)
