"""Parse and type-check single texts, and all texts of a model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from umlrl.frontend.syntax.parser import parse_source
from umlrl.frontend.syntax.tree import ParsedText, SourceText, SyntaxNode
from umlrl.frontend.typecheck.checker import CheckAborted, NameScope
from umlrl.frontend.typecheck.statements import StatementChecker
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Expression, StandardCall, Variable
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import Model, Operation
from umlrl.ir.model.sites import iter_text_sites
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.ir.model.types import Type


def check_expression(
    text: Text,
    scope: NameScope,
    diagnostics: Diagnostics,
    expected: Type | None = None,
    subject: str = "this",
) -> Expression | None:
    """Parse and type-check an OCL expression.

    Args:
        text: The expression.
        scope: The names that it can use.
        diagnostics: Receives the errors and warnings.
        expected: The type to which it must conform, if any.
        subject: What the message of a type mismatch calls the expression.

    Returns:
        The typed tree, or None after an error.
    """

    def check_tree(checker: StatementChecker, syntax: SyntaxNode) -> Expression:
        tree = checker.check_expression(syntax, expected)
        return checker.require_type(tree, expected, subject) if expected else tree

    return _check_text(text, "expression", scope, diagnostics, check_tree)


def check_arguments(
    text: Text, scope: NameScope, diagnostics: Diagnostics
) -> list[Expression] | None:
    """Return the typed trees of zero or more comma-separated expressions, or None on error."""
    if not text.text.strip():
        return []

    def check_list(checker: StatementChecker, syntax: SyntaxNode) -> list[Expression]:
        return checker.check_each(checker.check_expression, syntax.children)

    return _check_text(text, "expressions", scope, diagnostics, check_list)


def check_statement(text: Text, scope: NameScope, diagnostics: Diagnostics) -> Statement | None:
    """Return the typed tree of a sequence of SOIL statements, or None on error."""
    return _check_text(text, "statements", scope, diagnostics, StatementChecker.check_body)


def check_type(text: Text, model: Model, diagnostics: Diagnostics) -> Type | None:
    """Return the type that `text` names in `model`, such as `Set(Drill)`, or None on error."""
    return _check_text(text, "type", NameScope(model), diagnostics, StatementChecker.resolve_type)


def check_model(model: Model, diagnostics: Diagnostics) -> None:
    """Set the typed tree of every text of `model` that has none.

    A query that has no body but a postcondition `result = e` also gets the body `e`.

    Args:
        model: The model, which is modified in place.
        diagnostics: Receives the errors and warnings, sorted by file and line.
    """
    pending, symbols = Diagnostics(), SymbolTable(model)
    for site in iter_text_sites(model):
        text, scope = site.text, NameScope.from_site(site, symbols)
        if isinstance(text, Ocl) and text.tree is None:
            text.tree = check_expression(text, scope, pending, site.expected_type, str(site))
        elif isinstance(text, Soil) and text.tree is None:
            text.tree = check_statement(text, scope, pending)
    for feature in model.iter_features():
        if isinstance(feature, Operation) and feature.is_query and feature.body is None:
            feature.body = _extract_query_body(feature)
    diagnostics.extend(sorted(pending, key=attrgetter("location.file", "location.line")))


def _extract_query_body(query: Operation) -> Ocl | None:
    """Return the body that a postcondition `result = e` of `query` defines, or None."""
    for condition in (constraint.condition for constraint in query.postconditions):
        match condition.tree:
            case StandardCall("=", (Variable("result"), value)) if not _needs_call_context(value):
                parsed = _parse_text(condition, "expression", Diagnostics())
                assert parsed is not None
                equation = parsed.tree
                while equation.kind == "group":
                    (equation,) = equation.children
                return replace(parsed.source.make_ocl(equation.children[-1]), tree=value)
    return None


def _needs_call_context(value: Expression) -> bool:
    """Return whether `value` uses `result`, `oclIsNew` or `@pre`."""
    for node in value.walk():
        match node:
            case Variable("result") | StandardCall("oclIsNew"):
                return True
        if getattr(node, "at_pre", False):
            return True
    return False


def _check_text[T](
    text: Text,
    start: str,
    scope: NameScope,
    diagnostics: Diagnostics,
    check: Callable[[StatementChecker, SyntaxNode], T],
) -> T | None:
    if parsed := _parse_text(text, start, diagnostics):
        with suppress(CheckAborted), raise_recursion_limit():
            return check(StatementChecker(scope, parsed.source, diagnostics), parsed.tree)
    return None


def _parse_text(text: Text, start: str, diagnostics: Diagnostics) -> ParsedText | None:
    if isinstance(text.syntax, ParsedText):
        return text.syntax
    source = SourceText(text.text, text.location)
    tree = parse_source(source, start, diagnostics)
    return ParsedText(tree, source) if tree else None
