"""Parse and format marks in USE's annotation syntax, in a USE file or in a comment."""

import html
import re
from collections.abc import Iterator

from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.text import Text

ARGUMENTS_TAG = "arguments"
"""The tag of the stereotypes whose keys are parameters. Each line is `name = expression`."""

_ANNOTATION_START = re.compile(r"(?<![\w.@)])@([A-Za-z]\w*)(\s*\(|(?=[ \t]*(?:$|@)))", re.MULTILINE)
_KEY_VALUE = re.compile(r'\s*(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([\w.+-]+))\s*,?', re.DOTALL)
_ANNOTATION_END = re.compile(r"\s*\)")
_TYPOGRAPHIC_TO_ASCII = str.maketrans("\u201c\u201d\u201e\u00a0", '""" ')


def read_annotations(node: SyntaxNode, source: SourceText) -> dict[str, Mark]:
    """Return the marks below `node` by name. As in USE, a repeated name or key overrides."""
    marks = {}
    for name, *entries in (annotation.children for annotation in node.children):
        mark = marks[name.value] = Mark(name.value, location=source.get_location(name))
        for key, string in (entry.children for entry in entries):
            unquoted = SyntaxNode("", string.start + 1, string.end - 1)
            mark.values[key.value] = Text(string.value, source.get_location(unquoted))
            mark.key_locations[key.value] = source.get_location(key)
    return marks


def format_annotation(mark: Mark) -> str:
    """Return `mark` as `@Name(key="value", ...)`."""
    escaped = {key: re.sub(r'["\\]', r"\\\g<0>", text.text) for key, text in mark.values.items()}
    pairs = ", ".join(f'{key}="{value}"' for key, value in escaped.items())
    return f"@{mark.name}({pairs})"


def find_marks_in_comment(
    comment: str, location: SourceLocation, diagnostics: Diagnostics
) -> Iterator[Mark]:
    """Yield the annotations, such as `@Event(probability="0.1")`, in a text or HTML `comment`."""
    if comment.lstrip().lower().startswith(("<html", "<p>")):
        comment = html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", "\n", comment))
    comment, index = comment.translate(_TYPOGRAPHIC_TO_ASCII), 0
    while start := _ANNOTATION_START.search(comment, index):
        name, opening, index = start[1], start[2], start.end()
        mark = Mark(name, location=location)
        while opening and (pair := _KEY_VALUE.match(comment, index)):
            value = pair[3] or re.sub(r'\\(["\\])', r"\1", pair[2])
            mark.values[pair[1]] = Text(value, location)
            index = pair.end()
        is_complete = _ANNOTATION_END.match(comment, index) if opening else name in MARK_KINDS
        # Prose such as `@see (below)` or `@Anna (QA)` is not an annotation.
        is_unknown_mark = name not in MARK_KINDS and name[0].isupper() and opening in ("", "(")
        if is_complete or is_unknown_mark:
            yield mark
        elif name in MARK_KINDS:
            message = f"the values of @{name} in this comment can't be read"
            diagnostics.add_error(location, message, f'Write it as @{name}(key="value", ...).')


def expand_arguments_tag(mark: Mark) -> None:
    """Replace the `arguments` tag of a `Choose` or `Draw` mark by one key for each parameter."""
    kind = MARK_KINDS.get(mark.name)
    if kind and kind.keys is None and (lines := mark.values.pop(ARGUMENTS_TAG, None)):
        for line in filter(str.strip, lines.text.splitlines()):
            key, _, expression = line.partition("=")
            mark.values[key.strip()] = Text(expression.strip(), lines.location)
