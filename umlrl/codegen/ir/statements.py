"""Define the statement nodes of the kernel IR, and how to traverse and rewrite them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from umlrl.codegen.ir.constructors import Operand, build_binary, to_expression
from umlrl.codegen.ir.expressions import Expr, IndexExpr, KernelType, NameExpr, join_types

type Stmt = (
    AssignStmt | StoreStmt | ExprStmt | ReturnStmt | BreakStmt | IfStmt | ForStmt | WhileStmt
)
type StmtBlock = tuple[Stmt, ...]


@dataclass(frozen=True)
class AssignStmt:
    """`target = value`."""

    target: Expr
    value: Expr
    declares_type: bool = False
    """Whether `target` is annotated, because later values have a wider type than `value`."""


@dataclass(frozen=True)
class StoreStmt:
    """A write of a model's attribute, which the pass `lower_stores` journals only if needed."""

    feature: Hashable
    cell: IndexExpr
    slot: Expr
    """The index of `cell` among all slots of the state."""
    value: Expr


@dataclass(frozen=True)
class ExprStmt:
    """An expression that is evaluated for its side effects."""

    expression: Expr


@dataclass(frozen=True)
class ReturnStmt:
    """`return value`."""

    value: Expr


@dataclass(frozen=True)
class RejectStmt(ReturnStmt):
    """A return of a rejection code that is not 0."""


@dataclass(frozen=True)
class BreakStmt:
    """`break`."""


@dataclass(frozen=True)
class IfStmt:
    """A branch. `then` is not empty."""

    condition: Expr
    then: StmtBlock
    otherwise: StmtBlock = ()

    def flatten_chain(self) -> tuple[list[IfStmt], StmtBlock]:
        """Return this branch with the `elif` branches that follow it, and the `else` block."""
        branches, otherwise = [self], self.otherwise
        while len(otherwise) == 1 and isinstance(branch := otherwise[0], IfStmt):
            branches.append(branch)
            otherwise = branch.otherwise
        return branches, otherwise


@dataclass(frozen=True)
class ForStmt:
    """A loop over a range or over the items of a list. `body` is not empty."""

    variable: NameExpr
    iterable: Expr
    body: StmtBlock


@dataclass(frozen=True)
class WhileStmt:
    """A loop with a condition. `body` is not empty."""

    condition: Expr
    body: StmtBlock


def build_assign(target: Operand, value: Operand) -> AssignStmt:
    """Build `target = value`."""
    return AssignStmt(to_expression(target), to_expression(value))


def build_update(target: Operand, operator: str, value: Operand) -> AssignStmt:
    """Build an augmented assignment, such as `target += value`."""
    return build_assign(target, build_binary(target, operator, value))


def build_return(value: Operand) -> ReturnStmt:
    """Build `return value`."""
    return ReturnStmt(to_expression(value))


def get_expressions(statement: Stmt) -> tuple[Expr, ...]:
    """Return the expressions of `statement` itself, without those of its nested blocks."""
    match statement:
        case AssignStmt(target, value) | StoreStmt(cell=target, value=value):
            return target, value
        case ExprStmt(value) | ReturnStmt(value) | IfStmt(value) | WhileStmt(value):
            return (value,)
        case ForStmt():
            return statement.variable, statement.iterable
    return ()


def walk_statements(block: Iterable[Stmt]) -> Iterator[Stmt]:
    """Yield the statements of `block` and of all nested blocks, in no particular order."""
    pending = list(block)
    while pending:
        yield (statement := pending.pop())
        if isinstance(statement, IfStmt):
            pending += statement.then + statement.otherwise
        elif isinstance(statement, ForStmt | WhileStmt):
            pending += statement.body


def infer_return_type(block: StmtBlock) -> KernelType:
    """Return the type that holds every value that `block` returns, or NONE if there is none."""
    values = [line.value for line in walk_statements(block) if isinstance(line, ReturnStmt)]
    return join_types(*values) if values else KernelType.NONE


def rewrite_block(block: StmtBlock, rewrite: Callable[[Stmt], Iterable[Stmt]]) -> StmtBlock:
    """Replace each statement of `block` by the result of `rewrite`, innermost statements first."""
    result: list[Stmt] = []
    for statement in block:
        match statement:
            case IfStmt(condition, then, otherwise):
                branches = rewrite_block(then, rewrite), rewrite_block(otherwise, rewrite)
                result += rewrite(IfStmt(condition, *branches))
            case ForStmt(variable, iterable, body):
                result += rewrite(ForStmt(variable, iterable, rewrite_block(body, rewrite)))
            case WhileStmt(condition, body):
                result += rewrite(WhileStmt(condition, rewrite_block(body, rewrite)))
            case _:
                result += rewrite(statement)
    return tuple(result)
