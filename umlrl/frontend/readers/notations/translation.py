"""Type-check a text of uncertain language as OCL or SOIL, or else translate it from C."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from umlrl.frontend.readers.notations.languages import LANGUAGE_DIAGRAM, is_c_family, is_ocl_or_soil
from umlrl.frontend.syntax.lexer import quote_string
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression, check_statement
from umlrl.ir.diagnostics import Diagnostic, Diagnostics
from umlrl.ir.model.metamodel import Enumeration
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.ir.model.types import Type

# Lark is slow to import, and few models need it.
lazy from umlrl.frontend.readers.notations import c_like

_DECREMENT = re.compile(r"[\w)]--|--\w")
_C_OPERATOR = re.compile(r"&&|\|\||[!=]=")
_STRING_OR_COMMENT = re.compile(r"'(?:[^'\\]|\\.)*+'?|--.*|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_RESULT_PREFIX = re.compile(r"\s*(result\s*=(?!=)|return\b)")


@dataclass(frozen=True)
class CheckedText:
    """An OCL or SOIL text, with the diagnostics of its type check."""

    text: Text
    diagnostics: list[Diagnostic]
    is_valid: bool


def check_or_translate(
    text: Text, language: str, scope: NameScope, expected_type: Type | None
) -> CheckedText:
    """Return the first valid interpretation of `text`, or else the most informative failure."""
    failure, is_strict = CheckedText(text, [], False), is_ocl_or_soil(language)
    try:
        for source in _iter_interpretations(text, language, scope, expected_type):
            checked = check_text(type(text)(source, text.location), scope, expected_type)
            diagnostics = checked.diagnostics
            # `flag = 1` is valid OCL with a warning, and was not meant as OCL.
            if checked.is_valid and (is_strict or not diagnostics):
                return checked
            if source != text.text:  # Columns in a translation mean nothing to the user.
                diagnostics = [replace(entry, location=text.location) for entry in diagnostics]
            if not (is_strict and failure.diagnostics):
                failure = CheckedText(checked.text, diagnostics, False)
    except c_like.ForeignSyntaxError as error:
        syntax_error = Diagnostic("error", str(error), text.location)
        return replace(failure, diagnostics=failure.diagnostics or [syntax_error])
    return failure


def check_text(text: Text, scope: NameScope, expected_type: Type | None) -> CheckedText:
    """Type-check the OCL or SOIL `text` and set its tree, without reporting the diagnostics."""
    diagnostics = Diagnostics()
    if isinstance(text, Soil):
        text.tree = check_statement(text, scope, diagnostics)
    else:
        assert isinstance(text, Ocl)
        text.tree = check_expression(text, scope, diagnostics, expected_type)
    return CheckedText(text, list(diagnostics), text.tree is not None and not diagnostics.errors)


def build_type_lookup(scope: NameScope) -> Callable[[str], Type | None]:
    """Return a function from the OCL subexpressions of one text to their types in `scope`."""
    types: dict[str, Type | None] = {}

    def get_type(source: str) -> Type | None:
        # After one subexpression has an error, the whole text has one, so checking can stop.
        if source not in types and None not in types.values():
            has_diagnostics = check_text(text := Ocl(source), scope, None).diagnostics
            types[source] = text.tree.type if text.tree and not has_diagnostics else None
        return types.get(source)

    return get_type


def strip_result_prefix(text: Text, scope: NameScope) -> Text:
    """Return a query's body without `return` or `result =`, unless `scope` declares `result`."""
    names = [*scope.variables, *(scope.context.get_all_attributes() if scope.context else ())]
    prefix = _RESULT_PREFIX.match(text.text) if isinstance(text, Ocl) else None
    if prefix is None or (prefix[1] != "return" and "result" in names):
        return text
    return replace(text, text=text.text[prefix.end() :].strip())


def strip_brackets(text: str) -> str:
    """Return `text` without the `[]` or `{}` that diagrams put around a guard or a constraint."""
    return re.sub(r"(?s)\A\s*(?:\{(.*)\}|\[(.*)\])\s*\Z", r"\1\2", text)


def quote_default_value(text: str) -> str:
    """Return the OCL string literal for the default value `text`, which may have quotes."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return quote_string(text[1:-1] if is_quoted else text)


def _iter_interpretations(
    text: Text, language: str, scope: NameScope, expected_type: Type | None
) -> Iterator[str]:
    """Yield the OCL or SOIL sources that `text` may stand for, in order of preference."""
    if language == LANGUAGE_DIAGRAM:
        return
    source = text.text
    if isinstance(expected_type, Enumeration) and source in map(str, expected_type.literals):
        yield f"{quote_name(expected_type.name)}::{quote_name(source)}"
    if is_ocl_or_soil(language):
        yield source
        return
    source = strip_brackets(source) if isinstance(text, Ocl) else source
    # OCL would accept `n--` as `n` followed by a comment.
    is_c_like = is_c_family(language) or _DECREMENT.search(source)
    if not (is_c_like or _C_OPERATOR.search(_STRING_OR_COMMENT.sub("", source))):
        yield source
    tree = c_like.parse_foreign(source, language, isinstance(text, Soil))
    yield c_like.translate_foreign(tree, expected_type, build_type_lookup(scope))
