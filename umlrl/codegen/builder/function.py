"""Hold the state of the builder for one function: its scope, facts and effects."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from umlrl.analysis.dependencies import StoredFeature
from umlrl.codegen.builder.blocks import BlockBuilder
from umlrl.codegen.builder.program import FunctionReference, ProgramBuilder
from umlrl.codegen.builder.values import PLACEHOLDER, UNBOUNDED, CompiledValue, Number
from umlrl.codegen.identifiers import NameAllocator
from umlrl.codegen.ir.expressions import Expr, KernelType, NameExpr
from umlrl.codegen.ir.functions import KernelEffects, KernelFunction, ModuleName
from umlrl.codegen.ir.statements import Stmt, infer_return_type
from umlrl.codegen.passes.nesting import make_limitation
from umlrl.ir.diagnostics import UNKNOWN_LOCATION, InvalidModel
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.types import Type

_MAX_EXPANSION_COUNT = 2000

type ExpressionCompiler = Callable[[FunctionBuilder, Expression, Type], CompiledValue]


@dataclass(frozen=True, eq=False)
class PathFact:
    """A property of a navigation path, which holds until a feature that it reads is written."""

    path: str
    variables: dict[str, Expr]
    """The expression of each variable that it depends on, since a name may be bound again."""
    reads: frozenset[StoredFeature]
    is_defined: bool = False
    low: Number = -math.inf
    high: Number = math.inf
    implication: tuple[Expression, bool] | None = None
    """A condition, and the value that it has if the path is defined."""


class FunctionBuilder(BlockBuilder):
    """Build one kernel function from OCL and SOIL.

    The modules that compile each kind of node call back into `compile_value` for its operands. The
    dispatch on the kind is injected as `compile_expression`, so that no import is circular.
    """

    def __init__(
        self,
        program: ProgramBuilder,
        compile_expression: ExpressionCompiler,
        name: str,
        docstring: Sequence[str],
        module: ModuleName,
    ) -> None:
        super().__init__(program.names)
        self.program, self.spec, self.constants = program, program.spec, program.constants
        self.name, self._docstring, self._module = name, tuple(docstring), module
        self.parameters: list[NameExpr] = []
        self.effects = KernelEffects.NONE
        """The effects that only the builder can know; `infer_effects` adds the others."""
        self.is_recursive = False
        self.variables: dict[str, CompiledValue] = {}
        """The value of each OCL variable in scope."""
        self.unchecked_bounds: dict[StoredFeature, tuple[Number, Number]] = {}
        """Bounds on the features that may be out of range or undefined at this point of a call."""
        self.facts: list[PathFact] = []
        self._compile_expression = compile_expression
        self._expansion_counts: Counter[Expression] = Counter()
        self._depth = self._max_depth = 0
        self._deepest_location = UNKNOWN_LOCATION

    def start_callee(
        self, hint: str, docstring: Sequence[str], module: ModuleName = "dynamics"
    ) -> FunctionBuilder:
        """Return the builder of another function, which has a name like `hint`."""
        name = self.program.names.allocate(hint)
        return FunctionBuilder(self.program, self._compile_expression, name, docstring, module)

    def add_parameter(self, hint: str, prototype: CompiledValue) -> CompiledValue:
        """Add a parameter that holds a value like `prototype`, and return it."""
        self.parameters.append(self.create_local(hint, prototype.kernel_type))
        return prototype.with_expression(self.parameters[-1])

    def add_self_parameters(self, cls: Class, prototypes: Mapping[str, CompiledValue]) -> None:
        """Add parameters for `self`, an object of `cls`, and for the variables in `prototypes`."""
        self.variables["self"] = self.add_parameter(cls.name, CompiledValue(PLACEHOLDER, cls))
        for name, prototype in prototypes.items():
            self.variables[name] = self.add_parameter(name, prototype)

    def finish_function(
        self,
        return_type: KernelType | None = None,
        result: CompiledValue | None = None,
        is_mergeable: bool = False,
    ) -> FunctionReference:
        """Add the function to the program, and return a reference to it.

        Args:
            return_type: The declared type; by default, that of the returned expressions.
            result: A prototype of the result, for the callers.
            is_mergeable: Whether the reference may be to an equal function with another name.
        """
        body = tuple(self._statements)
        function = KernelFunction(
            self.name,
            self._module,
            self._docstring,
            tuple(self.parameters),
            return_type or infer_return_type(body),
            body,
            self.effects,
            self._deepest_location,
        )
        function = self.program.add_function(function, is_mergeable)
        return FunctionReference(function.name, function.return_type, function.effects, result)

    def compile_value(self, node: Expression, type_: Type | None = None) -> CompiledValue:
        """Compile `node` as a value of its own type, or of the wider `type_`."""
        self._depth += 1
        if self._depth > self._max_depth and node.location.file:
            self._max_depth, self._deepest_location = self._depth, node.location
        try:
            return self._compile_expression(self, node, type_ or node.type)
        finally:
            self._depth -= 1

    def count_expansion(self, node: Expression) -> None:
        """Raise `InvalidModel` once the loop over `node` has been compiled too many times.

        A loop over a nullable value compiles its body twice, so nested ones take exponential time.
        """
        self._expansion_counts[node] += 1
        if self._expansion_counts[node] > _MAX_EXPANSION_COUNT:
            cause = f"more than {_MAX_EXPANSION_COUNT:,} copies of this loop"
            raise InvalidModel([make_limitation(node.location, cause)])

    def mark_unchecked(self, features: Iterable[StoredFeature]) -> None:
        """Record that `features` may have any value until the end of the call."""
        self.unchecked_bounds |= dict.fromkeys(features, UNBOUNDED)

    def widen_unchecked(self, feature: StoredFeature, low: Number, high: Number) -> None:
        """Record that `feature` may also have a value from `low` to `high`."""
        old_low, old_high = self.unchecked_bounds.get(feature, (low, high))
        self.unchecked_bounds[feature] = min(low, old_low), max(high, old_high)

    @contextmanager
    def capture_block(self) -> Iterator[list[Stmt]]:
        """Collect what is emitted. The block may not run, so the facts added in it end with it."""
        outer_facts = self.facts
        self._depth += 1
        try:
            with super().capture_block() as block:
                yield block
        finally:
            self._depth -= 1
            self.facts = [*filter(set(self.facts).__contains__, outer_facts)]

    @contextmanager
    def discard_statements(self) -> Iterator[None]:
        """Compile only for the static information, without emitting code or using up names."""
        names, self.names = self.names, NameAllocator()
        try:
            with self.capture_block():
                yield
        finally:
            self.names = names

    @contextmanager
    def open_scope(self, variables: Mapping[str, CompiledValue]) -> Iterator[None]:
        """Bind the OCL `variables` for the duration of the context."""
        outer, self.variables = self.variables, {**self.variables, **variables}
        try:
            yield
        finally:
            self.variables = outer
