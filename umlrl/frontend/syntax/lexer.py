"""Split text into tokens. The kind of a keyword or a symbol is its text in double quotes."""

import re
from collections.abc import Container

from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.ir.model.naming import IDENTIFIER_REGEX

TOKEN_END = "$END"
TOKEN_MALFORMED = "MALFORMED"
REPLACEMENT_CHARACTER = "\ufffd"

_STRING_REGEX = r"'(?:[^'\\\n]|\\.)*+'"
_TOKEN_PATTERN = re.compile(
    rf"""(?:\s+|(?:--|//)[^\n]*|/\*.*?\*/)*+
    (?: (?P<ESCAPED>_{_STRING_REGEX})
      | (?P<NAME>{IDENTIFIER_REGEX}(?:(?<!then)(?<!else)\#{IDENTIFIER_REGEX})?)
      | (?P<REAL>[0-9]+(?:\.[0-9]+(?:[eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+))
      | (?P<INTEGER>[0-9]+)
      | (?P<STRING>{_STRING_REGEX})
      | (?P<QUOTED>"(?:[^"\\]|\\.)*+")
      | (?P<AT_PRE>@\s*pre\b)
      | (?P<SAFE>\?(?=\.|->))
      | (?P<MALFORMED>/\*.*|['"][^\n]*|[=!]=|&&|\|\||[+*-]=(?!=)|[^-+*/()\[\]{{}}<>=.,:;|@\#])
      | (?P<SYMBOL>->|::|:=|\.\.|<[=>]|>=|.)
      | \Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(
    r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL
)
_CHARACTERS_BY_ESCAPE = dict(zip("nrtbf\"'\\", "\n\r\t\b\f\"'\\", strict=True))
_ESCAPE_TABLE = str.maketrans(
    {"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", REPLACEMENT_CHARACTER: r"\ufffd"}
)


def tokenize(text: str, keywords: Container[str]) -> list[SyntaxNode]:
    """Return the tokens of `text`, followed by one of the kind `TOKEN_END`.

    Args:
        text: The source text. Invalid input yields `TOKEN_MALFORMED`, which the parser reports.
        keywords: The token kinds of the grammar's keywords.
    """
    tokens = []
    for match in _TOKEN_PATTERN.finditer(text):
        kind = match.lastgroup
        if kind is None:
            break
        value = match[kind]
        start, end = match.span(kind)
        if kind in ("SYMBOL", "SAFE") or (kind == "NAME" and f'"{value}"' in keywords):
            kind = f'"{value}"'
        elif kind in ("STRING", "QUOTED", "ESCAPED"):
            if REPLACEMENT_CHARACTER in value or find_invalid_escape(value):
                kind = TOKEN_MALFORMED
            elif kind == "ESCAPED":
                kind, value = "NAME", _unescape_string(value[2:-1])
            else:
                value = _unescape_string(value[1:-1])
        tokens.append(SyntaxNode(kind, start, end, (), value))
    end = tokens[-1].end if tokens else 0
    return [*tokens, SyntaxNode(TOKEN_END, end, end)]


def quote_string(text: str) -> str:
    """Return the OCL string literal whose value is `text`."""
    return f"'{text.translate(_ESCAPE_TABLE)}'"


def find_invalid_escape(text: str) -> str | None:
    """Return the first undefined escape sequence in `text`, or None."""
    for match in _ESCAPE_PATTERN.finditer(text):
        if (
            len(match[1]) == 1
            and match[1] not in _CHARACTERS_BY_ESCAPE
            and match[1] not in "01234567"
        ):
            return match[0]
    return None


def _unescape_string(text: str) -> str:
    if "\\" not in text:
        return text
    # Java escapes a character beyond 16 bits as a surrogate pair, which the round trip joins.
    return (
        _ESCAPE_PATTERN.sub(_decode_escape, text)
        .encode("utf-16", "surrogatepass")
        .decode("utf-16", "replace")
    )


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    return _CHARACTERS_BY_ESCAPE.get(code) or chr(
        int(code[1:], 16) if code[0] in "ux" else int(code, 8)
    )
