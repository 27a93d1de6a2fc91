"""Hold the program-wide state of the builder: functions, columns, constants and message codes."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from umlrl.analysis.dependencies import Callee, StoredFeature
from umlrl.analysis.outputs import format_output_name
from umlrl.analysis.spec import MdpSpec
from umlrl.analysis.subtree_cache import SubtreeCache
from umlrl.codegen import symbols
from umlrl.codegen.builder.constants import ConstantPool
from umlrl.codegen.builder.costs import find_own_costs
from umlrl.codegen.builder.values import CompiledValue
from umlrl.codegen.identifiers import NameAllocator
from umlrl.codegen.ir.constructors import Operand, build_call
from umlrl.codegen.ir.expressions import STATE, CallExpr, FieldExpr, KernelType, NameExpr
from umlrl.codegen.ir.functions import (
    ConstantSection,
    KernelConstant,
    KernelEffects,
    KernelFunction,
    KernelProgram,
)
from umlrl.codegen.ir.statements import ExprStmt, RejectStmt
from umlrl.codegen.passes.manager import run_function_passes
from umlrl.ir.diagnostics import UNKNOWN_LOCATION, Diagnostic, Diagnostics, SourceLocation
from umlrl.ir.model.marks import TASK_REWARD_KEYS
from umlrl.ir.model.metamodel import Operation
from umlrl.ir.model.types import REAL
from umlrl.runtime.core.support.runtime_errors import raise_error


@dataclass(frozen=True)
class FixpointState:
    """What is known only after a complete build. The build is repeated until it stays the same."""

    strings: Sequence[str] = ()
    """All strings of the program, sorted."""
    nulled_features: frozenset[StoredFeature] = frozenset()
    """The mandatory attributes that may be undefined in the middle of a call."""
    table_cache: dict[Hashable, list[object] | None] = field(default_factory=dict)
    """The interpreter's values for each folded table, or None if it could not be evaluated."""


@dataclass(frozen=True)
class ColumnSymbols:
    """The generated names of a column of the state."""

    array: FieldExpr
    first_slot: NameExpr
    length: int


@dataclass(frozen=True)
class FunctionReference:
    """What a caller knows about a generated function."""

    name: str
    return_type: KernelType
    effects: KernelEffects
    result: CompiledValue | None = None
    """A prototype of a query's value, or of an operation's result."""

    def build_call(self, *arguments: Operand) -> CallExpr:
        """Build a call with the state and `arguments`. An undefined argument is passed as null."""
        operands = (
            argument.to_nullable() if isinstance(argument, CompiledValue) else argument
            for argument in arguments
        )
        return build_call(self.name, self.return_type, STATE, *operands)


class CodeTable[Entry]:
    """A list of run-time metadata, with a named constant for the index of each added entry."""

    def __init__(self, prefix: str, names: NameAllocator, entries: list[Entry]) -> None:
        self.entries = entries
        self.constants: dict[str, KernelConstant] = {}
        self._prefix, self._names = prefix, names

    def define_code(self, description: str, hint: str, *entries: Entry) -> NameExpr:
        """Return the constant for `description`; if it is new, append `entries` at its index."""
        if description not in self.constants:
            symbol = NameExpr(self._names.allocate(f"{self._prefix} {hint}", is_constant=True))
            self.constants[description] = KernelConstant(symbol, len(self.entries), description)
            self.entries += entries
        return self.constants[description].symbol

    def build_section(self, heading: str) -> ConstantSection:
        """Return the constants as a section under `heading`."""
        return ConstantSection(heading, tuple(self.constants.values()))


class ProgramBuilder:
    """The state that the builders of all functions of one program share."""

    def __init__(self, spec: MdpSpec, fixpoint: FixpointState, diagnostics: Diagnostics) -> None:
        self.spec, self.fixpoint, self.diagnostics = spec, fixpoint, diagnostics
        self.get_costs = SubtreeCache(find_own_costs)
        self.names = names = NameAllocator(
            [*symbols.RESERVED_NAMES, *symbols.SUPPORT_MODULE_BY_NAME]
        )
        self.constants = ConstantPool(spec.objects, names, fixpoint.strings)
        field_names = NameAllocator(symbols.STATE_FIELDS)
        self.columns = {
            column: ColumnSymbols(
                FieldExpr(
                    field_names.allocate(column.name),
                    KernelType.FLOAT_ARRAY if column.type is REAL else KernelType.INT_ARRAY,
                ),
                NameExpr(names.allocate(column.name, is_constant=True)),
                spec.objects.get_column_length(column.cls),
            )
            for column in spec.layout.list_columns()
        }
        self.specializations: dict[tuple[Callee, str], dict[Hashable, FunctionReference]] = {}
        """For each callee and part of it, its functions by the assumptions that they make."""
        self.journaled_features: set[StoredFeature] = set()
        """The features whose writes may have to be rolled back or rewound."""
        self.nulled_features: set[StoredFeature] = set()
        """This build's value of `FixpointState.nulled_features`."""
        check_messages = (f"it would break {check.name}" for check in spec.checks)
        self.rejections = CodeTable("rejected", names, ["", *check_messages])
        self.errors = CodeTable("error", names, [Diagnostic("error", "")])
        self.reward_parts = CodeTable("reward", names, list(TASK_REWARD_KEYS))
        self.outputs = CodeTable[str]("output", names, [])
        self._functions: dict[str, KernelFunction] = {}
        self._mergeable_functions: dict[KernelFunction, KernelFunction] = {}

    def get_column_symbols(self, feature: StoredFeature) -> ColumnSymbols:
        """Return the generated names of the column that stores `feature`."""
        return self.columns[self.spec.layout.columns[feature]]

    def add_function(self, function: KernelFunction, is_mergeable: bool) -> KernelFunction:
        """Run the function passes on `function`, add it, and return it.

        If `is_mergeable`, an equal function that was added earlier is returned in its place.
        """
        function = run_function_passes(function, self._functions)
        if is_mergeable:
            function = self._mergeable_functions.setdefault(function, function)
        return self._functions.setdefault(function.name, function)

    def build_rejection(self, reason: str, label: str = "") -> RejectStmt:
        """Build the statement that rejects a call, naming its code after `label` or `reason`."""
        calls, features = re.findall(r"(\w+)\(\)", reason), re.findall(r"::([^\s:`]+)", reason)
        hint = label or " ".join(calls[-1:] + features[-1:]) or reason
        return RejectStmt(self.rejections.define_code(reason, hint, reason))

    def build_error(
        self, location: SourceLocation, message: str, hint: str, error_value: Operand = 0.0
    ) -> ExprStmt:
        """Build the statement that raises a runtime error, naming its code after `hint`.

        At run time `error_value` replaces `{value}` in `message`, or as a code `{rejection}`.
        """
        error = Diagnostic("error", message, location)
        code = self.errors.define_code(format_error(error), hint, error)
        return symbols.run_support(raise_error, code, error_value)

    def define_reward_part(self, name: str) -> NameExpr:
        """Return the constant for the index of the reward part `name`."""
        return self.reward_parts.define_code(name, name, name)

    def define_output(self, operation: Operation) -> NameExpr:
        """Return the constant that, plus an object's index, is the index of its output."""
        objects = self.spec.objects
        names = [""] * objects.get_column_length(operation.owner)
        for target in objects.get_instances(operation.owner):
            names[objects.indices[target]] = format_output_name(target.name, operation)
        return self.outputs.define_code(str(operation), operation.name, *names)

    def build_program(self) -> KernelProgram:
        """Return all functions and constants that have been added."""
        task_rewards = (
            KernelConstant(part, index) for index, part in enumerate(symbols.TASK_REWARD_PARTS)
        )
        first_slots = (
            KernelConstant(names.first_slot, column.first_slot)
            for column, names in self.columns.items()
        )
        sections = (
            *self.constants.build_sections(),
            self.rejections.build_section("Rejection codes"),
            self.errors.build_section("Runtime error codes"),
            self.outputs.build_section("The index of each output, for the object with index 0"),
            ConstantSection("Reward parts of the task", tuple(task_rewards), keeps_unused=True),
            self.reward_parts.build_section("Reward parts of the model"),
            ConstantSection("The first slot of each column", tuple(first_slots), keeps_unused=True),
        )
        return KernelProgram(tuple(self._functions.values()), sections)


def format_error(error: Diagnostic) -> str:
    """Return the message of a runtime `error`, after its location if that is known."""
    if error.location == UNKNOWN_LOCATION:
        return error.message
    return f"{error.location.short_form}: {error.message}"
