"""Flatten branches, so that generated code reads like handwritten code."""

from umlrl.codegen.ir.constructors import build_and
from umlrl.codegen.ir.statements import IfStmt, ReturnStmt, Stmt, StmtBlock, rewrite_block


def simplify_control_flow(block: StmtBlock) -> StmtBlock:
    """Merge directly nested `if` statements of `block`, and remove each `else` after a return."""
    return rewrite_block(block, _simplify_branch)


def _simplify_branch(statement: Stmt) -> StmtBlock:
    match statement:
        case IfStmt(outer, (IfStmt(inner, then, ()),), ()):
            return (IfStmt(build_and(outer, inner), then),)
        case IfStmt(condition, (*_, ReturnStmt()) as then, otherwise):
            return IfStmt(condition, then), *otherwise
    return (statement,)
