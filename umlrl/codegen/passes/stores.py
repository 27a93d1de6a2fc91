"""Lower attribute writes, bypassing the journal for features that are never rolled back."""

from collections.abc import Container, Hashable
from dataclasses import replace

from umlrl.codegen.ir.expressions import FLOAT
from umlrl.codegen.ir.functions import KernelProgram
from umlrl.codegen.ir.statements import AssignStmt, Stmt, StoreStmt, rewrite_block
from umlrl.codegen.symbols import run_support
from umlrl.runtime.core.support import journal


def lower_stores(program: KernelProgram, journaled_features: Container[Hashable]) -> KernelProgram:
    """Replace each `StoreStmt` by a journaled write for `journaled_features`, else a direct one."""

    def lower_store(statement: Stmt) -> tuple[Stmt]:
        if not isinstance(statement, StoreStmt):
            return (statement,)
        if statement.feature not in journaled_features:
            return (AssignStmt(statement.cell, statement.value),)
        write = journal.write_real if statement.cell.type is FLOAT else journal.write_int
        return (run_support(write, statement.slot, statement.value),)

    functions = (
        replace(function, body=rewrite_block(function.body, lower_store))
        for function in program.functions
    )
    return replace(program, functions=tuple(functions))
