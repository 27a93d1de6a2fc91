"""Define source texts, and the tokens and syntax trees that the parser builds from them."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.model.text import Ocl, Soil


@dataclass(slots=True)
class SyntaxNode:
    """Represent a token with its `value`, or a node with `children` as in grammar.lark."""

    kind: str
    start: int
    end: int
    children: Any = ()
    value: str = ""


def get_bare_path(syntax: SyntaxNode) -> list[SyntaxNode]:
    """Return the name tokens of an expression that is only `a` or `a::b`, or an empty list."""
    is_bare = syntax.kind == "feature" and not any(syntax.children[1:])
    return list(syntax.children[0].children) if is_bare else []


def get_last_name(path: SyntaxNode) -> SyntaxNode:
    """Return the last token of a qualified name, since a model has a single namespace."""
    token: SyntaxNode = path.children[-1] if path.children else path
    return token


class SourceText:
    """Hold a text, and map its offsets to source locations."""

    def __init__(
        self, text: str, origin: SourceLocation = UNKNOWN_LOCATION, *, is_use: bool = False
    ) -> None:
        self.text = text
        self.origin = origin
        self.is_use = is_use
        """Whether it is in USE's dialect, which rejects some shorthand of other tools."""
        self._lines = text.split("\n")
        self._line_offsets = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._indent = 0
        # If the text starts in the middle of a known line, excerpts show that whole line.
        if origin.column and origin.source_line[origin.column - 1 :].startswith(
            self._lines[0].rstrip()
        ):
            self._indent = origin.column - 1
            self._lines[0] = origin.source_line

    def get_location(self, syntax: SyntaxNode) -> SourceLocation:
        """Return the source location of `syntax`."""
        line_index = bisect_right(self._line_offsets, syntax.start) - 1
        column = (
            syntax.start - self._line_offsets[line_index] + 1 + (0 if line_index else self._indent)
        )
        line = self.origin.line and self.origin.line + line_index
        return SourceLocation(
            self.origin.file, line, column, syntax.end - syntax.start, self._lines[line_index]
        )

    def get_text(self, syntax: SyntaxNode) -> str:
        """Return the text that `syntax` spans."""
        return self.text[syntax.start : syntax.end]

    def make_ocl(self, syntax: SyntaxNode) -> Ocl:
        """Return the expression `syntax` as a text that need not be parsed again."""
        return Ocl(self.get_text(syntax), self.get_location(syntax), ParsedText(syntax, self))

    def make_soil(self, syntax: SyntaxNode) -> Soil:
        """Return the statements `syntax` as a text that need not be parsed again."""
        return Soil(self.get_text(syntax), self.get_location(syntax), ParsedText(syntax, self))


@dataclass(frozen=True, slots=True)
class ParsedText:
    """Hold a syntax tree and its source, as the value of `Text.syntax`."""

    tree: SyntaxNode
    source: SourceText
