"""Generate the message and the hint for a syntax error."""

import unicodedata
from collections.abc import Collection

from umlrl.frontend.syntax.lexer import (
    REPLACEMENT_CHARACTER,
    TOKEN_END,
    TOKEN_MALFORMED,
    find_invalid_escape,
)
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.ir.diagnostics import Diagnostics
from umlrl.runtime.storage.errors import suggest_name

_OPERATOR_REPLACEMENTS = {
    "==": "=",
    "!=": "<>",
    "&&": "and",
    "&": "and",
    "||": "or",
    "!": "not",
    "%": "a.mod(b)",
    "^": "a.pow(b)",
    "?": "if a then b else c endif",
    "+=": "a := a + b",
    "-=": "a := a - b",
    "*=": "a := a * b",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "<>",
    "\u2192": "->",
    "\u00d7": "*",
    **dict.fromkeys("\u2013\u2212", "-"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
}
_TOKEN_DESCRIPTIONS = {
    "NAME": "a name",
    "QUOTED": "text in double quotes",
    "INTEGER": "a number",
    TOKEN_END: "the end of the text",
}
_OPENING_TOKENS = {
    '")"': ('"("',),
    '"]"': ('"["',),
    '"}"': ('"{"',),
    '"endif"': ('"if"',),
    '"else"': ('"if"',),
    '"then"': ('"if"',),
    '"in"': ('"let"', '"for"'),
    '"do"': ('"while"', '"for"'),
}
# In decreasing order of likelihood.
_LIKELY_MISSING_TOKENS = (*_OPENING_TOKENS, '":"', '":="', '"="', '"between"', '"("', '"["', '";"')


def report_syntax_error(
    source: SourceText,
    tokens: list[SyntaxNode],
    index: int,
    expected: Collection[str],
    diagnostics: Diagnostics,
) -> None:
    """Report that `tokens[index]` is not of one of the `expected` token kinds."""
    token = tokens[index]
    if token.kind == TOKEN_MALFORMED:
        diagnostics.add_error(source.get_location(token), *_describe_malformed_token(token.value))
        return
    if index and (suggestion := _suggest_keyword(source, tokens, index, expected)):
        previous = tokens[index - 1]
        diagnostics.add_error(
            source.get_location(previous), f"unexpected `{previous.value}`", suggestion
        )
        return
    expectation, closer = _describe_expected_tokens(expected, token)
    excerpt = source.get_text(token)[:40]
    actual = "the text ends here" if token.kind == TOKEN_END else f"found `{excerpt}`"
    hint = _make_hint(tokens, index, expected) or _locate_opener(source, tokens[:index], closer)
    diagnostics.add_error(source.get_location(token), f"expected {expectation}, but {actual}", hint)


def _describe_malformed_token(text: str) -> tuple[str, str]:
    if text.startswith("/*"):
        return "this comment is never closed", "End it with `*/`."
    if REPLACEMENT_CHARACTER in text or text == "\0":
        return "the file is not in UTF-8", "Save it with the encoding UTF-8."
    if text[0] in "'\"_":
        if escape := find_invalid_escape(text):
            return f"there is no escape `{escape}`", "A backslash itself is written `\\\\`."
        return "this string is never closed", f"End it with {text.lstrip('_')[0]}."
    if text in _OPERATOR_REPLACEMENTS:
        return f"OCL has no `{text}`", f"Write `{_OPERATOR_REPLACEMENTS[text]}`."
    description = f"`{text}`" if text.isprintable() else f"U+{ord(text):04X}"
    return f"unexpected character {description}", unicodedata.name(text, "").capitalize()


def _describe_expected_tokens(
    expected: Collection[str], token: SyntaxNode
) -> tuple[str, str | None]:
    """Return a summary of the `expected` kinds, and the closing token that may be missing."""
    if "REAL" in expected:
        return "an expression", None
    if '"while"' in expected:
        return "a statement", None
    if '"Tuple"' in expected:
        return "a type", None
    if '"model"' in expected:
        return "`model` and the model's name", None
    if len(expected) <= 3:
        descriptions = [_describe_kind(kind) for kind in sorted(expected) if kind != "STRING"]
        return " or ".join(descriptions), next(filter(_OPENING_TOKENS.get, expected), None)
    if '"context"' in expected:
        clause = "an operator, " if '"and"' in expected else ""
        declaration = "a declaration" if '"class"' in expected else "`context`"
        return f"{clause}{declaration} or a clause such as `inv`", None
    is_after_operand = '"and"' in expected
    if '"end"' in expected and ('":="' not in expected or token.value == "endif"):
        return ("an operator or `end`" if is_after_operand else "`end`"), None
    for kind in _LIKELY_MISSING_TOKENS:
        if kind in expected and not (is_after_operand and kind in ('"="', '"("', '"["')):
            return _describe_kind(kind), kind
    return ("an operator" if is_after_operand else "a name"), None


def _describe_kind(kind: str) -> str:
    return _TOKEN_DESCRIPTIONS.get(kind, f"`{kind[1:-1]}`")


def _make_hint(tokens: list[SyntaxNode], index: int, expected: Collection[str]) -> str:
    token = tokens[index]
    if token.kind == "QUOTED" and "STRING" in expected:
        return "OCL strings use single quotes."
    if "QUOTED" in expected and "STRING" not in expected:
        return 'The values of a mark use double quotes, as in `@Range(min="0")`.'
    if token.kind == '"="' and '":="' in expected:
        return "SOIL assigns with `:=`."
    if token.kind == '"="' and '"init"' in expected:
        return "An initial value is written `init: value`."
    if set(expected) == {'"("'} and index > 1 and tokens[index - 2].kind == '"@"':
        return f"A mark has parentheses: write `@{tokens[index - 1].value}()`."
    if token.value == "mod" and '"div"' in expected:
        return "Write `a.mod(b)`."
    if token.value in ("elseif", "elsif", "elif") and '"else"' in expected:
        return "Write `else if`, and close each `if`."
    if token.kind == "AT_PRE" and tokens[index - 1].kind == '")"':
        return "`@pre` follows a name, as in `total@pre` and `C.allInstances@pre()`."
    if token.kind == '"["' and '"="' in expected and '"and"' not in expected:
        return "A type has no multiplicity. Leave it out, or write `Set(T)` for many."
    if token.kind == '">"' and tokens[index - 1].kind == '"="':
        return "Write `implies`, or `>=`."
    if token.kind == '"endif"' and '"else"' in expected and '"end"' not in expected:
        return "In OCL every `if` has an `else`."
    if token.kind == '"endif"' and '"end"' in expected:
        return "SOIL closes an `if` with `end`."
    if set(expected) == {'")"'} and token.kind == "NAME":
        return "A trigger is written without parameters, but its guard can use them."
    if token.kind == "NAME":
        return suggest_name(token.value, _list_keywords(expected))
    if set(expected) == {"NAME"} and _list_keywords([token.kind]):
        return f"`{token.value}` is a keyword. As a name it is written `_'{token.value}'`."
    return ""


def _list_keywords(kinds: Collection[str]) -> list[str]:
    return sorted(kind[1:-1] for kind in kinds if kind[0] == '"' and kind[1].isalpha())


def _suggest_keyword(
    source: SourceText, tokens: list[SyntaxNode], index: int, expected: Collection[str]
) -> str:
    """Return a hint if the previous token is a misspelled keyword that was parsed as a name."""
    token = tokens[index - 1]
    location = source.get_location(token)
    is_line_start = not location.source_line[: location.column - 1].strip()
    if token.kind != "NAME" or not is_line_start or len(expected) > 2:
        return ""
    keywords = ("attributes", "operations", "constraints", "statemachines", "transitions", "end")
    return suggest_name(token.value, keywords) if token.value not in keywords else ""


def _locate_opener(source: SourceText, tokens: list[SyntaxNode], closer: str | None) -> str:
    if closer not in _OPENING_TOKENS:
        return ""
    depth = 0
    for token in reversed(tokens):
        depth += (token.kind == closer) - (token.kind in _OPENING_TOKENS[closer])
        if depth < 0:
            location = source.get_location(token)
            prefix = f"on line {location.line}, " if location.line else "in "
            return f"It belongs to the `{token.value}` {prefix}column {location.column}."
    return ""
