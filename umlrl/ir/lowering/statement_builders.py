"""Build simplified statement trees, without empty blocks and constant conditions."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.lowering.expression_builders import (
    build_constant,
    build_integer,
    build_is_not_true,
    build_is_true,
    build_or,
    build_read,
    build_standard_call,
    build_sum,
    is_constant,
)
from umlrl.ir.lowering.variable_binding import compute_tree_key
from umlrl.ir.model.expressions import Constant, Expression, If, InState, Variable
from umlrl.ir.model.metamodel import Attribute, Class, Vertex
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.statements import (
    Assign,
    Block,
    Branch,
    Fault,
    Pick,
    Require,
    SetAttribute,
    Statement,
    While,
)
from umlrl.ir.model.types import BOOLEAN, INTEGER, VOID, Type

EMPTY_BLOCK = Block()

type GuardedStatement = tuple[Expression, Statement]

MAX_STEP_ITERATIONS = 10_000
"""The number of iterations after which a loop in one step of a machine counts as infinite."""

_MAX_CHAIN_LENGTH = 16


def build_self(cls: Class, location: SourceLocation) -> Variable:
    """Return the variable `self` with the static type `cls`."""
    return Variable("self", type=cls, location=location)


def build_in_state(cls: Class, state: Vertex) -> Expression:
    """Return the expression `self.oclIsInState(state)`."""
    return InState(build_self(cls, state.location), state, type=BOOLEAN, location=state.location)


def build_self_read(cls: Class, attribute: Attribute, location: SourceLocation) -> Expression:
    """Return the expression `self.<attribute>`."""
    return build_read(build_self(cls, location), attribute)


def build_self_write(
    cls: Class, attribute: Attribute, value: object, location: SourceLocation
) -> Statement:
    """Return `self.<attribute> := value`, where `value` is an expression or a Python value."""
    if not isinstance(value, Expression):
        value = build_constant(value, VOID if value is None else attribute.type, location)
    return SetAttribute(build_self(cls, location), attribute, value, location=location)


def is_empty(statement: Statement) -> bool:
    """Return whether `statement` consists of empty blocks only."""
    return isinstance(statement, Block) and all(map(is_empty, statement.statements))


def unwrap_block(statement: Statement) -> tuple[Statement, ...]:
    """Return the statements of a block without declarations, or else `statement` itself."""
    if isinstance(statement, Block) and not statement.declared:
        return statement.statements
    return (statement,)


def build_block(*statements: Statement, declared: Iterable[Variable] = ()) -> Statement:
    """Return `statements` in sequence, with nested blocks inlined unless they declare variables.

    Args:
        statements: The statements, of which empty ones are dropped.
        declared: The local variables of the block.

    Returns:
        A block, or the statement itself if there is only one and `declared` is empty.
    """
    flattened: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Block) and not statement.declared:
            flattened += unwrap_block(build_block(*statement.statements))
        elif not is_empty(statement):
            flattened.append(statement)
    variables = tuple(declared)
    if not flattened:
        return EMPTY_BLOCK
    if len(flattened) == 1 and not variables:
        return flattened[0]
    return Block(tuple(flattened), variables, location=flattened[0].location)


def build_branch(
    condition: Expression, then: Statement, otherwise: Statement = EMPTY_BLOCK
) -> Statement:
    """Return `if condition then ... else ...`, folding constant conditions and empty branches."""
    if isinstance(condition, Constant):
        return then if condition.value else otherwise
    if not is_empty(then):
        return Branch(condition, then, otherwise, location=condition.location)
    if is_empty(otherwise):
        return EMPTY_BLOCK
    return build_branch(build_is_not_true(condition), otherwise)


def build_if_chain(
    cases: Sequence[GuardedStatement], otherwise: Statement | None = EMPTY_BLOCK
) -> Statement:
    """Return an else-if chain that runs the first case whose condition is true.

    Args:
        cases: The conditions and their statements, in the order of evaluation.
        otherwise: The final else branch. None asserts that some condition is true, so that
            the last one is not evaluated.
    """
    if otherwise is None:
        if not cases:
            return EMPTY_BLOCK
        *cases, (_, otherwise) = cases
    if len(cases) > _MAX_CHAIN_LENGTH:
        # An else-if chain nests, and both Python and tree walkers limit nesting.
        head, tail = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        in_head = build_or(condition for condition, _ in head)
        return build_branch(in_head, build_if_chain(head, None), build_if_chain(tail, otherwise))
    for condition, statement in reversed(cases):
        otherwise = build_branch(condition, statement, otherwise)
    return otherwise


def build_switch(cases: Iterable[GuardedStatement], *, is_exhaustive: bool) -> Statement:
    """Return a branch over mutually exclusive `cases`, merging those with equal statements.

    `is_exhaustive` asserts that exactly one condition is true.
    """
    groups: dict[Hashable, list[GuardedStatement]] = {}
    for case in cases:
        groups.setdefault(compute_tree_key(case[1]), []).append(case)
    merged = [(build_or(guard for guard, _ in group), group[0][1]) for group in groups.values()]
    nonempty = [case for case in merged if not is_empty(case[1])]
    return build_if_chain(nonempty, None if is_exhaustive and nonempty == merged else EMPTY_BLOCK)


def build_require(
    condition: Expression, reason: str, location: SourceLocation, label: str = ""
) -> Statement:
    """Return a statement that rejects the call with `reason` unless `condition` is true."""
    if is_constant(condition, True):
        return EMPTY_BLOCK
    if condition.location is UNKNOWN_LOCATION and isinstance(condition, Constant):
        condition = build_constant(False, BOOLEAN, location)
    return Require(condition, reason, label, location=location)


def build_assign(variable: Variable, value: Expression | int) -> Statement:
    """Return `variable := value`, where `value` is an expression or a Python value."""
    if not isinstance(value, Expression):
        value = build_constant(value, variable.type, variable.location)
    return Assign(variable, value, location=variable.location)


@dataclass
class LocalFrame:
    """The compiler-generated local variables of one procedure, and their pending initializers."""

    variables: dict[str, Variable] = field(default_factory=dict)
    setup: list[Statement] = field(default_factory=list)

    def declare_variable(self, name: str, type: Type, location: SourceLocation) -> Variable:
        """Add and return a variable whose unique name is derived from `$<name>`."""
        name = make_unique_name(f"${name}", self.variables)
        self.variables[name] = Variable(name, type=type, location=location)
        return self.variables[name]

    def save_condition(self, name: str, condition: Expression) -> Expression:
        """Evaluate `condition` in `setup`, and return an expression for that saved value."""
        if isinstance(condition, Constant) or condition in self.variables.values():
            return condition
        variable = self.declare_variable(name, BOOLEAN, condition.location)
        self.setup.append(build_assign(variable, build_is_true(condition)))
        return variable

    def take_setup(self) -> Statement:
        """Return the statements in `setup` as one block, and clear `setup`."""
        statements, self.setup = self.setup, []
        return build_block(*statements)

    def build_uniform_choice(
        self, cases: Sequence[GuardedStatement], otherwise: Statement | None
    ) -> Statement:
        """Return a statement that samples uniformly among the `cases` whose conditions are true.

        `otherwise` has the same meaning as in `build_if_chain`.
        """
        located = (node for case in cases for node in case if node.location is not UNKNOWN_LOCATION)
        location = next((node.location for node in located), UNKNOWN_LOCATION)
        zero, one = build_integer(0, location), build_integer(1, location)
        index = self.declare_variable("pick", INTEGER, location)
        counters: list[Statement] = []
        intervals: list[GuardedStatement] = []
        total: Expression = zero
        for condition, statement in cases:
            increment: Expression = one
            if not is_constant(condition, True):
                increment = If(build_is_true(condition), one, zero, type=INTEGER, location=location)
            value = increment if total is zero else build_sum(total, increment)
            if isinstance(total, Constant) and increment is one:
                total = build_integer(len(intervals) + 1, location)
            else:
                total = self.declare_variable("enabled_count", INTEGER, location)
                counters.append(build_assign(total, value))
            intervals.append((build_standard_call("<", index, total), statement))
        pick = Pick(index, total, location=location)
        return build_block(*counters, pick, build_if_chain(intervals, otherwise))

    def build_bounded_loop(
        self, condition: Expression, body: Statement, message: str, fault_location: SourceLocation
    ) -> Statement:
        """Return a `while` loop that faults with `message` after `MAX_STEP_ITERATIONS`."""
        location = condition.location
        count = self.declare_variable("rounds", INTEGER, location)
        limit = build_integer(MAX_STEP_ITERATIONS, fault_location)
        fault = Fault(message, location=fault_location)
        check = build_branch(build_standard_call(">=", count, limit), fault)
        increment = build_assign(count, build_sum(count, build_integer(1, location)))
        loop = While(condition, build_block(check, increment, body), location=location)
        return build_block(build_assign(count, 0), loop)
