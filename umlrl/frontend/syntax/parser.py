"""Parse tokens with the precomputed LALR tables.

This driver replaces Lark's, which lacks three things that these languages need: keywords that may
also be names, a source span for every node, and error recovery that finds all errors in one run.
"""

from collections.abc import Iterator
from typing import Any

from umlrl.frontend.syntax.errors import report_syntax_error
from umlrl.frontend.syntax.lexer import TOKEN_END, quote_string, tokenize
from umlrl.frontend.syntax.tables import GrammarRule, load_parse_tables
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.limits import MAX_NESTING
from umlrl.ir.model.naming import IDENTIFIER_PATTERN


def _make_token_kinds(words: str) -> frozenset[str]:
    return frozenset(f'"{word}"' for word in words.split())


_OCL_KEYWORDS = _make_token_kinds(
    "and or xor not implies div if then else endif let in true false null"
)
_SOIL_KEYWORDS = _OCL_KEYWORDS | _make_token_kinds("begin end do")
_CLAUSE_KEYWORDS = _make_token_kinds("context inv pre post")
_SECTION_KEYWORDS = _make_token_kinds("attributes operations constraints statemachines")
_RESERVED_KEYWORDS = {
    "expression": _OCL_KEYWORDS,
    "expressions": _OCL_KEYWORDS,
    "type": _OCL_KEYWORDS,
    "statements": _SOIL_KEYWORDS,
    "command": _SOIL_KEYWORDS,
    "ocl_file": _OCL_KEYWORDS | _CLAUSE_KEYWORDS | _make_token_kinds("endpackage"),
    "use_file": _SOIL_KEYWORDS | _CLAUSE_KEYWORDS | _SECTION_KEYWORDS,
}
_AMBIGUOUS_KEYWORDS = _RESERVED_KEYWORDS["use_file"] | _make_token_kinds(
    "Undefined new insert delete destroy endpackage"
)
_NAME_PREFIX_TOKENS = _make_token_kinds(". :: # role")
_SYNC_TOKENS = (
    _CLAUSE_KEYWORDS
    | _SECTION_KEYWORDS
    | _make_token_kinds(
        "class abstract dataType signal enum association aggregation composition "
        "associationclass associationClass psm transitions def body @"
    )
)
"""The tokens at which error recovery resumes, if they start a line."""
_SUPPRESSED_TOKEN_COUNT = 3
"""The number of tokens after a recovery in which errors are not reported."""
_MAX_ERRORS = 20
_MAX_STACK_DEPTH = 8 * MAX_NESTING

type _StackEntry = tuple[Any, int, int]
"""The node or list of nodes that a state has parsed, its start offset and its depth."""


def parse_source(source: SourceText, start: str, diagnostics: Diagnostics) -> SyntaxNode | None:
    """Parse `source` into a syntax tree.

    Args:
        source: The text to parse.
        start: A start symbol of the grammar, such as `expression` or `use_file`.
        diagnostics: Receives the syntax errors: several for a file, otherwise only the first.

    Returns:
        The tree, or None after a syntax error.
    """
    return _LalrParser(source, start, diagnostics).parse_tokens()


def is_incomplete(source: SourceText, start: str) -> bool:
    """Return whether `source` is a valid prefix of the symbol `start`, but ends too early."""
    parser = _LalrParser(source, start, Diagnostics())
    return parser.parse_tokens() is None and parser.stopped_at_end


def quote_name(name: str) -> str:
    """Return `name`, escaped as `_'name'` unless it parses as a name in every position."""
    if IDENTIFIER_PATTERN.fullmatch(name) and f'"{name}"' not in _AMBIGUOUS_KEYWORDS:
        return name
    return f"_{quote_string(name)}"


class _LalrParser:
    def __init__(self, source: SourceText, start: str, diagnostics: Diagnostics) -> None:
        self.source = source
        self.diagnostics = diagnostics
        self.tables = load_parse_tables()
        self.reserved = _RESERVED_KEYWORDS[start]
        self.has_error_recovery = start.endswith("_file")
        self.tokens = tokenize(source.text, self.tables.literals)
        start_state, self.accept_state = self.tables.starts[start]
        self.states = [start_state]
        self.stopped_at_end = False

    def parse_tokens(self) -> SyntaxNode | None:
        """Return the syntax tree, or report the syntax errors and return None."""
        actions, rules = self.tables.actions, self.tables.rules
        states, tokens = self.states, self.tokens

        stack: list[_StackEntry] = []
        end = 0
        for index, token in enumerate(tokens):
            kind = token.kind
            if kind[0] == '"' and "NAME" in actions[states[-1]] and self._is_name(states, index):
                kind = token.kind = "NAME"
            while (action := actions[states[-1]].get(kind)) is not None and action < 0:
                rule = rules[~action]
                if rule.collapses and rule.length == 1:
                    states[-1] = actions[states[-2]][rule.name]
                else:
                    base = len(stack) - rule.length
                    stack[base:] = [_reduce_rule(rule, stack[base:], token.start, end)]
                    states[base + 1 :] = [actions[states[base]][rule.name]]
                    if stack[-1][2] > MAX_NESTING:
                        self._report_nesting_error(stack[-1][1])
                        return None
                if kind == TOKEN_END and states[-1] == self.accept_state:
                    tree: SyntaxNode = stack[-1][0]
                    return tree
            if action is None:
                break
            if len(states) > _MAX_STACK_DEPTH:
                self._report_nesting_error(token.start)
                return None
            states.append(action)
            stack.append((token, token.start, 0))
            end = token.end
        self._report_errors(states[0])
        return None

    def _report_nesting_error(self, start: int) -> None:
        self.diagnostics.add_error(
            self.source.get_location(SyntaxNode("", start, start + 1)),
            f"this is nested more than {MAX_NESTING} levels deep",
            "Each operator in a chain counts as a level. Split it into several parts.",
        )

    def _simulate_shift(self, states: list[int], kind: str) -> list[int] | None:
        """Return the state stack after shifting a token of `kind`, or None if it is invalid."""
        actions, rules = self.tables.actions, self.tables.rules
        if kind not in actions[states[-1]]:
            return None
        states = [*states]
        while (action := actions[states[-1]].get(kind)) is not None and action < 0:
            rule = rules[~action]
            del states[len(states) - rule.length :]
            states.append(actions[states[-1]][rule.name])
            if kind == TOKEN_END and states[-1] == self.accept_state:
                return states
        return None if action is None else [*states, action]

    def _can_be_name(self, index: int) -> bool:
        token = self.tokens[index]
        if token.kind[0] != '"' or not token.value[0].isalpha():
            return False
        if token.kind not in self.reserved:
            return True
        return self.tokens[index - 1].kind in _NAME_PREFIX_TOKENS and not self._is_line_start(index)

    def _is_name(self, states: list[int], index: int) -> bool:
        """Return whether the keyword at `index` is used as a name, with one token of lookahead."""
        if not self._can_be_name(index) or not (as_name := self._simulate_shift(states, "NAME")):
            return False
        kind = self.tokens[index].kind
        as_keyword = self._simulate_shift(states, kind)
        if as_keyword and self._can_accept_token(as_keyword, index + 1):
            return False
        return self._can_accept_token(as_name, index + 1) or not (
            as_keyword or self._is_sync_point(index)
        )

    def _can_accept_token(self, states: list[int], index: int) -> bool:
        if self._simulate_shift(states, self.tokens[index].kind):
            return True
        return self._can_be_name(index) and self._simulate_shift(states, "NAME") is not None

    def _is_line_start(self, index: int) -> bool:
        gap = self.source.text[self.tokens[index - 1].end : self.tokens[index].start]
        return index == 0 or "\n" in gap

    def _is_sync_point(self, index: int) -> bool:
        return (
            self.has_error_recovery
            and self.tokens[index].kind in _SYNC_TOKENS
            and self._is_line_start(index)
        )

    def _report_errors(self, start_state: int) -> None:
        """Parse the tokens again, and report each error from the state stack before it."""
        for count, (states, index) in enumerate(self._iter_errors([start_state]), 1):
            expected = [
                kind for kind in self.tables.actions[states[-1]] if self._is_expected(states, kind)
            ]
            report_syntax_error(self.source, self.tokens, index, expected, self.diagnostics)
            self.stopped_at_end = self.tokens[index].kind == TOKEN_END
            if not self.has_error_recovery or count == _MAX_ERRORS:
                return

    def _is_expected(self, states: list[int], kind: str) -> bool:
        is_token = kind[0] == '"' or kind.isupper()
        return is_token and self._simulate_shift(states, kind) is not None

    def _iter_errors(self, states: list[int]) -> Iterator[tuple[list[int], int]]:
        """Yield each error, and resume at the next line that starts a declaration or a clause."""
        is_recovering, resume_index = False, 0
        for index, token in enumerate(self.tokens):
            if len(states) > _MAX_STACK_DEPTH + 1:
                return
            if not is_recovering:
                if self._is_name(states, index):
                    token.kind = "NAME"
                if next_states := self._simulate_shift(states, token.kind):
                    states = next_states
                    continue
                if index >= resume_index:
                    yield states, index
                is_recovering = True
            if self._is_sync_point(index) and (stack := self._recover_stack(states, token.kind)):
                states, is_recovering, resume_index = stack, False, index + _SUPPRESSED_TOKEN_COUNT

    def _recover_stack(self, states: list[int], kind: str) -> list[int] | None:
        attempts = (self._simulate_shift(states[:size], kind) for size in range(len(states), 0, -1))
        return next(filter(None, attempts), None)


def _reduce_rule(
    rule: GrammarRule, symbols: list[_StackEntry], lookahead_start: int, end: int
) -> _StackEntry:
    children: list[SyntaxNode | None] = []
    depth = 0
    for index in rule.child_indices:
        if index is None:
            children.append(None)
            continue
        child, _, child_depth = symbols[index]
        if child_depth > depth:
            depth = child_depth
        if type(child) is not list:
            children.append(child)
        elif children:
            children += child
        else:
            children = child  # A repetition grows in place, or it would take quadratic time.
    start = symbols[0][1] if symbols else lookahead_start
    if rule.kind is None:
        return children, start, depth
    return SyntaxNode(rule.kind, start, end, children), start, depth + 1
