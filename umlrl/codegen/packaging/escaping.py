"""Escape a model's text, so that it has no syntactic meaning in Python or in Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterable

from umlrl.codegen.packaging.formatting import LINE_LENGTH


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character of `text` with a space."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_docstring(text: str) -> str:
    return replace_unprintable(text).replace("\\", "\\\\").replace('"', "'")


def _format_docstring(lines: Iterable[str]) -> str:
    wrapped = []
    for line in map(replace_unprintable, lines):
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        wrapped += textwrap.wrap(line, LINE_LENGTH - 10, subsequent_indent=indent[:40]) or [""]
    first, *rest = map(_escape_docstring, wrapped)
    return "\n    ".join([first, *rest, ""]) if rest else first


def _format_comment(text: str, code: str = "") -> str:
    """Return `text` as a comment that fits on the line after `code`."""
    max_length = max(LINE_LENGTH - len(f"{code}  # "), 4)
    # Tools obey comments such as `type: ignore` and `coding:`, so a model's text has no bare colon.
    plain = re.sub(r"(?<!:):(?![:\d])|#", " ", replace_unprintable(text)).strip()
    return plain if len(plain) <= max_length else f"{plain[: max_length - 3]}..."


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*|\[\]&]|<(?=[\w/!?])|(?<!\w)_)", r"\\\1", replace_unprintable(text))


ESCAPING_FILTERS: dict[str, Callable[..., str]] = {
    "literal": repr,
    "doc": _escape_docstring,
    "docstring": _format_docstring,
    "comment": _format_comment,
    "markdown": _escape_markdown,
}
