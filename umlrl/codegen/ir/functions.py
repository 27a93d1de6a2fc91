"""Define the top level of the kernel IR: functions, constants and the whole program."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Literal

from umlrl.codegen.ir.expressions import Expr, KernelType, NameExpr, walk_expressions
from umlrl.codegen.ir.statements import StmtBlock, get_expressions, walk_statements
from umlrl.ir.diagnostics import SourceLocation

type ModuleName = Literal["dynamics", "rewards", "steps"]


class KernelEffects(Flag):
    """What a function may do, directly or through its callees."""

    NONE = 0
    REJECTS = auto()
    """It may return a rejection code."""
    LEAVES_RANGE = auto()
    """It may write a value outside the range of its variable."""
    BLOCKS = auto()
    """It may leave a range whose out-of-range mode rejects the call."""
    WRITES_NULL = auto()
    """It may leave a mandatory attribute undefined."""
    SAMPLES = auto()
    USES_SCRATCH = auto()
    """It may use the journal or the heap, or raise an error, so `begin_call` must precede it."""


@dataclass(frozen=True)
class KernelFunction:
    """A generated function. Two functions are equal if one can replace the other."""

    name: str = field(compare=False)
    module: ModuleName
    docstring: tuple[str, ...]
    parameters: tuple[NameExpr, ...]
    return_type: KernelType
    body: StmtBlock
    effects: KernelEffects
    location: SourceLocation = field(compare=False)
    """The location of the most deeply nested OCL expression, for diagnostics about nesting."""

    def walk_expressions(self) -> Iterator[Expr]:
        """Yield every expression and subexpression of the body."""
        statements = walk_statements(self.body)
        return walk_expressions([root for line in statements for root in get_expressions(line)])


@dataclass(frozen=True)
class KernelConstant:
    """A global number or table of the generated `spaces.py`."""

    symbol: NameExpr
    value: int | float | list[int | float]
    comment: str = ""


@dataclass(frozen=True)
class ConstantSection:
    """Constants that are printed under one heading."""

    heading: str
    constants: tuple[KernelConstant, ...]
    keeps_unused: bool = False


@dataclass(frozen=True)
class KernelProgram:
    """All generated functions and constants of a package."""

    functions: tuple[KernelFunction, ...]
    sections: tuple[ConstantSection, ...]

    @property
    def constants(self) -> list[KernelConstant]:
        """The constants of all sections."""
        return [constant for section in self.sections for constant in section.constants]
