"""Split a foreign text into statements, or into the operands of its Boolean operators.

The split needs no grammar, so one invalid fragment does not invalidate the others.
"""

import re
from collections.abc import Callable
from itertools import pairwise

MAX_NESTING_DEPTH = 50

_STRING = r"""("(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.)*')"""
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(?<!:)//[^\n]*|/\*.*?\*/|\(\*\s.*?\*\)", re.DOTALL)
_BLOCK_END = r"\bend(?:_?(?:if|for|while|case|repeat))?\b"
_BLOCK_START = r"\b(?:if|for|while|case|repeat)\b"
_TOKEN = re.compile(rf"{_STRING}|([(\[{{])|([)\]}}])")
_TOKEN_OR_KEYWORD = re.compile(
    rf"{_STRING}|([(\[{{]|{_BLOCK_START})|([)\]}}]|{_BLOCK_END})", re.IGNORECASE
)
# The atomic group tries only the first keyword, which keeps the match linear.
_KEYWORD_BLOCK = re.compile(rf"(?is)(?>.*?\b(?:then|do|of|until)\b).*{_BLOCK_END}")
_STATEMENT_END = re.compile(r";(?!\s*else\b)|(?<=\})(?!\s*(?:else\b|;|while\b[^{;]*;))")
_CONTROL_WORD = re.compile(rf"{_BLOCK_START}|\b(?:else|switch)\b", re.IGNORECASE)
_DECLARATION = re.compile(
    r"(?:(?:const|static|unsigned|signed|int|long|short|char|float|double|bool|boolean|byte|var"
    r"|let|auto|\w+_t)[ \t]+)+(?=\w+\s*=(?!=))"
)
_CONNECTIVES = {
    "or": re.compile(r"\|\||(?<=[\s)])or(?=[\s(])", re.IGNORECASE),
    "and": re.compile(r"&&|(?<=[\s)])and(?=[\s(])", re.IGNORECASE),
}
_LOWER_PRECEDENCE_OPERATOR = re.compile(
    r"\?.*:|\b(?:implies|xor|if|let)\b", re.IGNORECASE | re.DOTALL
)
_NEGATION = re.compile(r"not\b\s*(?=\S)|!\s*(?=[^=\s][^<>=]*$)", re.IGNORECASE)
_COMPARISON = re.compile(r"(?<![-<>=!])(?:[<>=!]=|<>|[<>=])(?![<>=])")
_NEGATED_OPERATORS = {">=": "<", "<=": ">", "!=": "==", "<>": "=="}
_NEGATED_VERB = re.compile(r"\b(is|are|was|has)(?:\s+not|n't)\b")


def split_statements(text: str, can_parse: Callable[[str], object]) -> list[str]:
    """Return the top-level statements of `text`, without comments and declarations' types."""
    statements = []
    for fragment in _split_top_level(_remove_comments(text), _STATEMENT_END):
        lines = [*map(_remove_declared_type, _split_top_level(fragment, re.compile(r"[\n,]")))]
        statement = _remove_declared_type(fragment)
        is_sequence = (
            len(lines) > 1 and not _CONTROL_WORD.search(fragment) and not can_parse(statement)
        )
        statements += lines if is_sequence and all(map(can_parse, lines)) else [statement]
    return statements


def rewrite_condition(text: str, rewrite_operand: Callable[[str], str], depth: int = 0) -> str:
    """Return `text` as OCL, with `rewrite_operand` applied below its `and`, `or` and `not`."""
    text = _strip_outer_parentheses(_remove_comments(text).strip().removesuffix(";"))
    masked = _mask_nested(text)
    if depth < MAX_NESTING_DEPTH and not _LOWER_PRECEDENCE_OPERATOR.search(masked):
        for word, pattern in _CONNECTIVES.items():
            if len(operands := _split_top_level(text, pattern)) > 1:
                rewritten = (
                    rewrite_condition(operand, rewrite_operand, depth + 1) for operand in operands
                )
                return f" {word} ".join(f"({part})" for part in rewritten)
        if negation := _NEGATION.match(masked):
            return f"not ({rewrite_condition(text[negation.end() :], rewrite_operand, depth + 1)})"
    return rewrite_operand(text)


def split_condition(text: str) -> list[str]:
    """Return the operands that `rewrite_condition` would rewrite."""
    operands = []

    def record_operand(operand: str) -> str:
        operands.append(operand)
        return operand

    rewrite_condition(text, record_operand)
    return operands


def normalize_predicate(text: str) -> tuple[str, bool]:
    """Return the name that `text` shares with its negation, and whether `text` is the negation."""
    text = " ".join(text.split())
    operators = list(_COMPARISON.finditer(_mask_nested(text)))
    if len(operators) == 1:
        (match,) = operators
        operator = _NEGATED_OPERATORS.get(match[0], "==" if match[0] == "=" else match[0])
        left, right = text[: match.start()].strip(), text[match.end() :].strip()
        return f"{left} {operator} {right}".strip(), match[0] in _NEGATED_OPERATORS
    positive, negation_count = _NEGATED_VERB.subn(r"\1", text)
    return (positive, True) if negation_count == 1 else (text, False)


def _remove_comments(text: str) -> str:
    # Some tools end a line with a carriage return alone.
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text.replace("\r", "\n"))


def _remove_declared_type(statement: str) -> str:
    declaration = _DECLARATION.match(statement)
    return statement[declaration.end() :] if declaration else statement


def _mask_nested(text: str) -> str:
    """Replace what is inside strings, brackets and blocks by `#`, keeping every index."""
    tokens = _TOKEN_OR_KEYWORD if _KEYWORD_BLOCK.match(text) else _TOKEN
    masked, depth, start = list(text), 0, 0
    for token in tokens.finditer(text):
        string, opening, closing = token.groups()
        if opening:
            start, depth = (start if depth else token.end()), depth + 1
        elif closing and depth:
            depth -= 1
            if not depth:
                masked[start : token.start()] = "#" * (token.start() - start)
        elif string and not depth:
            masked[token.start() : token.end()] = "#" * len(string)
    return "".join(masked)


def _split_top_level(text: str, separator: re.Pattern[str]) -> list[str]:
    separators = (match.span() for match in separator.finditer(_mask_nested(text)))
    spans = [(0, 0), *separators, (len(text), 0)]
    fragments = (text[start:stop].strip() for (_, start), (stop, _) in pairwise(spans))
    return [fragment for fragment in fragments if fragment]


def _strip_outer_parentheses(text: str) -> str:
    """Remove parentheses around the whole of `text`, and unmatched ones at its ends."""
    for _ in range(MAX_NESTING_DEPTH):
        text = text.strip()
        surplus = text.count("(") - text.count(")")
        if surplus < 0 and text.endswith(")"):
            text = text[:-1]
        elif surplus > 0 and text.startswith("("):
            text = text[1:]
        elif re.fullmatch(r"\(#+\)", _mask_nested(text)):
            text = text[1:-1]
        else:
            break
    return text
