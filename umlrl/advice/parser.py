"""Parses an advice file into lines. `binding` resolves them against the model."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from umlrl.advice.opinions import MAX_VALUE, MIN_VALUE
from umlrl.frontend.syntax.files import read_text
from umlrl.frontend.syntax.lexer import tokenize
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.errors import suggest_name

MAX_LINES = 20_000

VALUE_BY_WORD = {"very bad": -2, "bad": -1, "neutral": 0, "good": 1, "very good": 2}
SETTING_NAMES = ("uncertainty", "distance", "farthest", "threshold")

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CELL = re.compile(r"\[\s*-?[0-9]{1,15}\s*(?:,\s*-?[0-9]{1,15}\s*)*\]")
_SYNTAX_HINT = (
    "Write a condition, an action or a [row,column], then a comma and a value from -2 to +2."
)


@dataclass(frozen=True)
class AdviceLine:
    """One line of advice: a subject, an optional condition, a value and an optional uncertainty."""

    subject: Text
    """A condition, a cell or an action."""
    when: Text | None
    value: float
    uncertainty: float | None


@dataclass
class Advisor:
    """One advice file: its lines, and the settings for their uncertainty."""

    lines: list[AdviceLine] = field(default_factory=list)
    uncertainty: float | None = None
    distance: Text | None = None
    farthest: float | None = None
    threshold: float | None = None


def read_advisor(path: Path, diagnostics: Diagnostics) -> Advisor:
    """Parse the advice file at `path`, and add its errors to `diagnostics`."""
    advisor, text = Advisor(), read_text(path, diagnostics)
    if text is None:
        return advisor
    source, error_count = SourceText(text.text, text.location), len(diagnostics.errors)
    if "\0" in text.text:
        diagnostics.add_error(text.location, "this is not UTF-8 text", "Save the file as UTF-8.")
    elif text.text.count("\n") > MAX_LINES:
        diagnostics.add_error(text.location, f"an advice file may have {MAX_LINES:,} lines at most")
    else:
        for line in re.finditer(r"(?m)^[^\S\n]*+[^#\n].*", text.text):
            _AdviceLineParser(source, line, diagnostics).parse_into(advisor)
    if len(diagnostics.errors) > error_count:
        return advisor
    if not advisor.lines:
        diagnostics.add_error(
            replace(text.location, line=0), "there is no advice in this file", _SYNTAX_HINT
        )
    elif advisor.distance and not advisor.farthest:
        hint = "Add a line such as `farthest: 22`."
        diagnostics.add_error(advisor.distance.location, "a distance needs the farthest one", hint)
    elif not advisor.distance and (advisor.farthest or advisor.threshold):
        hint = "Add a line such as `distance: [0,0]`."
        diagnostics.add_error(
            replace(text.location, line=0), "there is no distance to discount by", hint
        )
    return advisor


def parse_cell(text: Text) -> tuple[int, ...] | None:
    """Return the coordinates of a cell such as `[3,4]`, or None if `text` is not a cell."""
    return tuple(map(int, text.text[1:-1].split(","))) if _CELL.fullmatch(text.text) else None


class _AdviceLineParser:
    """Splits a line with the OCL lexer, so that comments, strings and brackets follow OCL."""

    def __init__(self, source: SourceText, line: re.Match[str], diagnostics: Diagnostics) -> None:
        self.source, self.offset, self.diagnostics = source, line.start(), diagnostics
        self.tokens = tokenize(line[0], ())[:-1]

    def parse_into(self, advisor: Advisor) -> None:
        tokens = self.tokens
        if len(tokens) > 1 and (tokens[0].kind, tokens[1].value) == ("NAME", ":"):
            self._parse_setting(advisor, self._get_text(tokens[:1]), tokens[2:])
        elif tokens:
            fields = _split_tokens(tokens, ",")
            fields = fields if fields[-1] else fields[:-1]
            if len(fields) not in (2, 3) or not all(fields):
                self.diagnostics.add_error(
                    self._get_text(tokens).location, "this is no advice", _SYNTAX_HINT
                )
                return
            subject, *when = _split_tokens(fields[0], "when")
            if len(when) != 1 or not (subject and when[0]):
                subject, when = fields[0], []
            value = self._parse_value(self._get_text(fields[1]))
            uncertainty = (
                self._parse_number(self._get_text(fields[2]), "uncertainty", 0, 1)
                if fields[2:]
                else None
            )
            condition = self._get_text(when[0]) if when else None
            advisor.lines.append(AdviceLine(self._get_text(subject), condition, value, uncertainty))

    def _parse_setting(self, advisor: Advisor, key: Text, tokens: list[SyntaxNode]) -> None:
        name = key.text.lower()
        if name not in SETTING_NAMES:
            hint = suggest_name(name, SETTING_NAMES) or f"There are: {', '.join(SETTING_NAMES)}."
            self.diagnostics.add_error(key.location, f"there is no setting `{key.text}`", hint)
        elif not tokens:
            self.diagnostics.add_error(key.location, f"`{name}` has no value")
        elif getattr(advisor, name) is not None:
            hint = "It holds for the whole file. Another advisor needs another file."
            self.diagnostics.add_error(key.location, f"`{name}` is given twice", hint)
        elif name == "distance":
            advisor.distance = self._get_text(tokens)
        else:
            low, high = 1e-9 * (name != "uncertainty"), 1e15 if name == "farthest" else 1
            setattr(advisor, name, self._parse_number(self._get_text(tokens), name, low, high))

    def _parse_value(self, text: Text) -> float:
        words = " ".join(text.text.lower().split())
        if words in VALUE_BY_WORD:
            return VALUE_BY_WORD[words]
        hint = suggest_name(words, VALUE_BY_WORD) or f"Or use a word: {', '.join(VALUE_BY_WORD)}."
        return self._parse_number(text, "value", MIN_VALUE, MAX_VALUE, hint)

    def _parse_number(
        self, text: Text, name: str, low: float, high: float, hint: str = ""
    ) -> float:
        literal = re.sub(r"^([-+])\s+", r"\1", text.text.replace("\N{MINUS SIGN}", "-"))
        if _NUMBER.fullmatch(literal) and low <= float(literal) <= high:
            return float(literal)
        message = (
            f"the {name} is a number from {low:g} to {high:g}, and can't be `{text.text[:40]}`"
        )
        self.diagnostics.add_error(text.location, message, hint)
        return high

    def _get_text(self, tokens: list[SyntaxNode]) -> Text:
        span = SyntaxNode("", self.offset + tokens[0].start, self.offset + tokens[-1].end)
        return Text(self.source.get_text(span), self.source.get_location(span))


def _split_tokens(tokens: list[SyntaxNode], word: str) -> list[list[SyntaxNode]]:
    """Split at each `word` that is outside all brackets and is not the name of a feature."""
    parts: list[list[SyntaxNode]] = [[]]
    depth = 0
    for previous, token in pairwise([tokens[0], *tokens]):
        depth += (token.kind in ('"("', '"["', '"{"')) - (token.kind in ('")"', '"]"', '"}"'))
        if token.value == word and token.kind != "STRING" and previous.value != "." and depth <= 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
