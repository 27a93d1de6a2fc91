"""Check generated functions against CPython's limits on nesting in source code."""

from collections.abc import Iterator

from umlrl.codegen.emitter import exceeds_bracket_depth
from umlrl.codegen.ir.functions import KernelProgram
from umlrl.codegen.ir.statements import ForStmt, IfStmt, StmtBlock, WhileStmt, get_expressions
from umlrl.ir.diagnostics import Limitation, SourceLocation

MAX_LOOP_DEPTH = 20
MAX_INDENT_DEPTH = 95
"""CPython allows 100 levels, and the templates add some."""
MAX_BRACKET_DEPTH = 190
"""CPython allows 200 levels, and the formatter adds some."""


def check_nesting(program: KernelProgram) -> Iterator[Limitation]:
    """Yield a limitation for each function of `program` that CPython would not compile."""
    for function in program.functions:
        if cause := next(_find_exceeded_limits(function.body, 0, 0), None):
            yield make_limitation(function.location, cause)


def make_limitation(location: SourceLocation, cause: str) -> Limitation:
    """Return the diagnostic for code at `location` that needs `cause`, which exceeds a limit."""
    hint = "Move the inner part to an operation of its own, and call that."
    return Limitation("error", f"this can't be compiled: it needs {cause}", location, hint)


def _find_exceeded_limits(block: StmtBlock, indent_depth: int, loop_depth: int) -> Iterator[str]:
    if block and loop_depth > MAX_LOOP_DEPTH:
        yield f"more than {MAX_LOOP_DEPTH} nested loops"
    if block and indent_depth > MAX_INDENT_DEPTH:
        yield f"more than {MAX_INDENT_DEPTH} nested blocks"
    for statement in block:
        expressions = get_expressions(statement)
        if isinstance(statement, ForStmt | WhileStmt):
            yield from _find_exceeded_limits(statement.body, indent_depth + 1, loop_depth + 1)
        elif isinstance(statement, IfStmt):
            branches, otherwise = statement.flatten_chain()
            expressions = tuple(branch.condition for branch in branches)
            for nested in (*(branch.then for branch in branches), otherwise):
                yield from _find_exceeded_limits(nested, indent_depth + 1, loop_depth)
        if any(exceeds_bracket_depth(root, MAX_BRACKET_DEPTH) for root in expressions):
            yield f"more than {MAX_BRACKET_DEPTH} nested parentheses"
