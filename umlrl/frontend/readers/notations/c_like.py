"""Translate simple conditions and assignments in C or Structured Text into OCL and SOIL."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from umlrl.frontend.readers.notations.languages import is_c_family
from umlrl.frontend.syntax.lexer import quote_string
from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.model.metamodel import Enumeration
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, Type

MAX_SOURCE_LENGTH = 5_000
SELF_KEYWORDS = ("this", "THIS", "self")
NULL_KEYWORDS = ("null", "NULL", "nullptr")

_OCL_KEYWORDS = dict.fromkeys(SELF_KEYWORDS, "self") | dict.fromkeys(NULL_KEYWORDS, "null")

type ForeignTree = Tree[Token]
type TypeLookup = Callable[[str], Type | None]
"""Returns the type of an OCL expression in the foreign text's scope, or None after an error."""


class ForeignSyntaxError(ValueError):
    """A text is outside the supported subset of C and Structured Text."""


@cache
def _get_parser() -> Lark:
    grammar = Path(__file__).with_suffix(".lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["condition", "statements"], propagate_positions=True)


def parse_foreign(text: str, language: str, is_statement: bool) -> ForeignTree:
    """Parse `text` as statements or as a condition, or raise ForeignSyntaxError."""
    if len(text) > MAX_SOURCE_LENGTH:
        raise ForeignSyntaxError(f"it has over {MAX_SOURCE_LENGTH:,} characters")
    source, start_rule = (f"{text}\n;", "statements") if is_statement else (text, "condition")
    try:
        tree = _get_parser().parse(source, start_rule)
    except UnexpectedInput as error:
        rest = text[error.pos_in_stream :].split()
        is_at_end = not rest or (isinstance(error, UnexpectedToken) and error.token.type == "$END")
        cause = "it ends too early" if is_at_end else f"`{rest[0]}` is not expected there"
        raise ForeignSyntaxError(cause) from None
    # A text that assigns with `=` does not also compare with it: `a = b = 0` assigns twice.
    assigns_with_sign = any(node.children[1] == "=" for node in tree.find_data("assignment"))
    compares_with_sign = any(node.children[1] == "=" for node in tree.find_data("equality_test"))
    if compares_with_sign and (assigns_with_sign or is_c_family(language)):
        raise ForeignSyntaxError("`=` assigns inside an expression; to compare, write `==`")
    return tree


def translate_foreign(tree: ForeignTree, expected_type: Type | None, get_type: TypeLookup) -> str:
    """Return the OCL or SOIL for `tree`, or raise ForeignSyntaxError if it is nested too deeply."""
    translator = _ForeignTranslator(get_type)
    try:
        source = translator.transform(tree)
    except VisitError, RecursionError:
        raise ForeignSyntaxError("it is nested too deeply") from None
    if tree.data == "statements":
        return source
    return _strip_parentheses(translator.coerce_value(source, expected_type))


def list_subtrees(node: ForeignTree) -> list[ForeignTree]:
    """Return the children of `node` that are not tokens."""
    return [child for child in node.children if not isinstance(child, Token)]


def parse_number(literal: str) -> float:
    """Return the value of the C `literal`, as an int if it is one, or raise ValueError."""
    if literal[:2].lower() == "0x":
        return int(literal, 16)
    digits = literal.rstrip("uUlLfF")
    return int(digits) if digits.lstrip("-").isdigit() else float(digits)


def _strip_parentheses(source: str) -> str:
    """Remove the parentheses of `source` if one pair encloses all of it."""
    depths = list(accumulate((character == "(") - (character == ")") for character in source))
    is_enclosed = source.startswith("(") and depths[-1] == 0 and all(depths[:-1])
    return source[1:-1] if is_enclosed else source


@v_args(inline=True)
class _ForeignTranslator(Transformer[Token, str]):
    """Lark calls the method that is named after each rule of `c_like.lark`.

    Every operation is put in parentheses, so that OCL's different precedence has no effect.
    """

    def __init__(self, get_type: TypeLookup) -> None:
        super().__init__()
        self._look_up_type = get_type
        self._boolean_sources: set[str] = set()

    def coerce_value(self, source: str, expected_type: Type | None) -> str:
        """Convert `source` between Integer and Boolean, as C does implicitly."""
        actual_type = self._get_type(source) if expected_type in (BOOLEAN, INTEGER, REAL) else None
        if expected_type is BOOLEAN and actual_type is INTEGER:
            return {"0": "false", "1": "true"}.get(source, f"({source} <> 0)")
        if expected_type is not BOOLEAN and actual_type is BOOLEAN:
            return f"(if {source} then 1 else 0 endif)"
        return source

    def statements(self, *statements: str) -> str:
        return "; ".join(filter(None, statements))

    block = body = sequence = statements

    def condition(self, source: str) -> str:
        return str(source)  # It may be a Token.

    # The caller may replace a subtree by a `resolved` node that holds its translation.
    resolved = condition

    def if_statement(self, condition: str, then_part: str, else_part: str = "") -> str:
        condition = _strip_parentheses(self.coerce_value(condition, BOOLEAN))
        return f"if {condition} then {then_part}{else_part and f' else {else_part}'} end"

    def assignment(self, target: str, operator: str, value: str) -> str:
        if operator not in ("=", ":="):
            value = self.binary_operation(target, operator[0], value)
        type_ = self._get_type(target)
        # Neither language has an undefined number or literal: null is the type's zero value.
        if value == "null" and isinstance(type_, Enumeration) and type_.literals:
            value = f"{quote_name(type_.name)}::{quote_name(type_.literals[0].name)}"
        elif value == "null" and type_ in (BOOLEAN, INTEGER, REAL):
            value = "0"
        target = self._qualify_path(target)
        return f"{target} := {_strip_parentheses(self.coerce_value(value, type_))}"

    def increment(self, first: str, second: str) -> str:
        operator, target = (first, second) if first in ("++", "--") else (second, first)
        return self.assignment(target, f"{operator[0]}=", "1")

    def call_statement(self, path: str) -> str:
        return self._qualify_path(path if path.endswith(")") else f"{path}()")

    def conditional(self, condition: str, then_value: str, else_value: str) -> str:
        condition = self.coerce_value(condition, BOOLEAN)
        return f"(if {condition} then {then_value} else {else_value} endif)"

    def logical_operation(self, left: str, operator: Token, right: str) -> str:
        left, right = self.coerce_value(left, BOOLEAN), self.coerce_value(right, BOOLEAN)
        return self._record_boolean(f"({left} {operator.type.lower()} {right})")

    def equality_test(self, left: str, operator: str, right: str) -> str:
        if (self._get_type(left) is BOOLEAN) != (self._get_type(right) is BOOLEAN):
            left, right = self.coerce_value(left, INTEGER), self.coerce_value(right, INTEGER)
        return self._record_boolean(f"({left} {'=' if operator in ('==', '=') else '<>'} {right})")

    def binary_operation(self, left: str, operator: str, right: str) -> str:
        left, right = self.coerce_value(left, INTEGER), self.coerce_value(right, INTEGER)
        # OCL's `div` and `mod` truncate toward zero, as C's operators do.
        if operator.lower() in ("%", "mod"):
            return f"({left}).mod({right})"
        is_div = operator == "/" and self._get_type(left) is self._get_type(right) is INTEGER
        return f"({left} {'div' if is_div else operator} {right})"

    def symbol_negation(self, operand: str) -> str:
        return self.keyword_negation(self.coerce_value(operand, BOOLEAN))

    def keyword_negation(self, operand: str) -> str:
        # Languages disagree on `not n == 0`, so it is left to fail as a type error.
        return self._record_boolean(f"(not {operand})")

    def unary_sign(self, operator: str, operand: str) -> str:
        operand = self.coerce_value(operand, INTEGER)
        return f"(-{operand})" if operator == "-" else operand

    def number(self, literal: str) -> str:
        return repr(parse_number(literal))

    def boolean(self, literal: str) -> str:
        return literal.lower()

    def string(self, literal: str) -> str:
        return quote_string(literal[1:-1])

    def path(self, *members: str) -> str:
        return ".".join(members)

    def member(self, *parts: str) -> str:
        *names, arguments = (*parts, "") if isinstance(parts[-1], Token) else parts
        return "::".join(_OCL_KEYWORDS.get(name) or quote_name(name) for name in names) + arguments

    def arguments(self, *arguments: str) -> str:
        return f"({', '.join(map(_strip_parentheses, arguments))})"

    def _record_boolean(self, source: str) -> str:
        self._boolean_sources.add(source)
        return source

    def _get_type(self, source: str) -> Type | None:
        """Call the type checker only if the syntax does not determine the type of `source`."""
        if source.isdigit():
            return INTEGER
        return BOOLEAN if source in self._boolean_sources else self._look_up_type(source)

    def _qualify_path(self, path: str) -> str:
        """Prefix `self.`, so that an unknown name is an error and not a new local variable."""
        head, dot, _ = path.partition(".")
        return path if dot and "(" not in head and self._get_type(head) else f"self.{path}"
