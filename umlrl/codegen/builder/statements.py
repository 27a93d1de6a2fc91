"""Compile SOIL statements, in a function that returns a rejection code or 0."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from umlrl.analysis.dependencies import find_assigned_variables
from umlrl.analysis.layout import StateColumn
from umlrl.analysis.outputs import Emit
from umlrl.codegen.builder import streams, writes
from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.conversions import build_append, convert_value, emit_new_list
from umlrl.codegen.builder.facts import (
    AssumeStatement,
    assume_condition,
    capture_branch,
    invalidate_facts,
)
from umlrl.codegen.builder.features import build_slot
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.guards import emit_guard
from umlrl.codegen.builder.pre_state import PRE_STATE_VARIABLE
from umlrl.codegen.builder.values import (
    PLACEHOLDER,
    CompiledValue,
    decode_word,
    make_null,
    make_number,
    make_unknown,
    merge_values,
    select_value,
)
from umlrl.codegen.ir.constructors import build_comparison, build_offset, build_range
from umlrl.codegen.ir.expressions import TRUE, Expr, NameExpr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import BreakStmt, ExprStmt, Stmt
from umlrl.codegen.symbols import JOURNAL_SIZE, MAX_LOOP_ITERATIONS, call_support, run_support
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.types import BOOLEAN, INTEGER, CollectionType
from umlrl.runtime.core.support import journal, lists, outputs, sampling, unknowns

type InvocationCompiler = Callable[[FunctionBuilder, soil.Invocation], CompiledValue]

INTEGER_SEQUENCE = CollectionType("Sequence", INTEGER)


class StatementCompiler:
    """Compile the statements of one function, tracking what is known about its local variables."""

    def __init__(self, builder: FunctionBuilder, compile_invocation: InvocationCompiler) -> None:
        self._builder, self._compile_invocation = builder, compile_invocation
        self._call_graph = builder.spec.call_graph
        self._targets = {name: value.expression for name, value in builder.variables.items()}
        """The Python variable of each SOIL variable."""
        self._word_targets: set[Expr] = set()
        """The targets that are ints even while they hold a defined Boolean."""

    def emit_statement(self, node: soil.Statement) -> None:
        """Compile `node` into the current block."""
        builder, program = self._builder, self._builder.program
        match node:
            case soil.Block():
                self._emit_block(node)
            case soil.Assign():
                self._emit_assign(node.variable, self._compile_right_side(node.value))
            case soil.Pick():
                self._emit_pick(node)
            case soil.Perform():
                self._compile_right_side(node.action)
            case soil.SetAttribute():
                writes.emit_set_attribute(builder, node, self._compile_right_side(node.value))
            case soil.Insert() | soil.Delete():
                writes.emit_link_change(builder, node)
            case soil.SetRole():
                writes.emit_set_role(builder, node)
            case soil.Require():
                emit_guard(
                    builder, node.condition, program.build_rejection(node.reason, node.label)
                )
            case soil.Fault():
                builder.emit(program.build_error(node.location, node.message, "machine"))
            case Emit():
                index = build_offset(
                    program.define_output(node.operation), builder.compile_value(node.source)
                )
                builder.emit(run_support(outputs.emit_output, index))
            case soil.Branch():
                self._emit_branch(node)
            case soil.For():
                self._emit_for(node)
            case soil.While():
                self._emit_while(node)
            case soil.Satisfy():
                self._emit_satisfy(node)
            case AssumeStatement():
                assume_condition(builder, node.condition, True)
        if builder.facts and not isinstance(node, soil.Block):
            invalidate_facts(builder, self._call_graph.get_writes(node))

    def declare_variables(self, variables: Sequence[Variable], block: soil.Statement) -> None:
        """Add local `variables`, each initialized to null unless `block` assigns it first."""
        if not variables:
            return
        statements = reversed(_flatten_blocks(block))
        first_uses = {name: node for node in statements for name in collect_free_names(node)}
        assignments = (node for node in block.walk() if isinstance(node, soil.Assign))
        assignment_counts = Counter(node.variable.name for node in assignments)
        for variable in variables:
            name = variable.name
            first_use = first_uses.get(variable.name)
            null = make_null(variable.type)
            value = self._builder.variables[name] = self._builder.create_variable(name, null)
            self._targets[name] = value.expression
            # A Boolean that is assigned again may become null, and so must be an int.
            keeps_type = variable.type is not BOOLEAN or assignment_counts[name] == 1
            if _is_initialization(first_use, name) and keeps_type:
                continue
            if first_use or name == "result":
                self._word_targets.add(value.expression)
                self._builder.emit_assign(value, null)

    def _compile_right_side(self, node: Expression) -> CompiledValue:
        if isinstance(node, soil.Invocation):
            return self._compile_invocation(self._builder, node)
        return self._builder.compile_value(node)

    def _emit_block(self, node: soil.Block) -> None:
        names = [variable.name for variable in node.declared]
        shadowed = self._save_bindings(names)
        self.declare_variables(node.declared, soil.Block(node.statements))
        for statement in node.statements:
            self.emit_statement(statement)
        self._restore_bindings(names, shadowed)

    def _save_bindings(self, names: list[str]) -> dict[str, tuple[CompiledValue, Expr]]:
        scope = self._builder.variables
        return {name: (scope[name], self._targets[name]) for name in names if name in scope}

    def _restore_bindings(
        self, names: list[str], shadowed: dict[str, tuple[CompiledValue, Expr]]
    ) -> None:
        for name in names:
            self._builder.variables.pop(name, None)
        for name, (value, target) in shadowed.items():
            self._builder.variables[name], self._targets[name] = value, target

    def _emit_assign(self, variable: Variable, value: CompiledValue) -> None:
        value = convert_value(self._builder, value, variable.type).to_nullable()
        self._builder.emit_assign(self._targets[variable.name], value)
        invalidate_facts(self._builder, assigned=[variable.name])
        self._describe_variable(variable.name, value)

    def _describe_variable(self, name: str, prototype: CompiledValue) -> None:
        """Record that the variable `name` now holds a value like `prototype`."""
        target = self._targets[name]
        if target in self._word_targets:
            self._builder.variables[name] = decode_word(target, prototype)
            return
        if isinstance(target, NameExpr):
            target = NameExpr(target.name, prototype.kernel_type)
        self._builder.variables[name] = prototype.with_expression(target)

    def _emit_pick(self, node: soil.Pick) -> None:
        count = self._builder.compile_value(node.count)
        index = CompiledValue(call_support(sampling.sample_index, count), INTEGER, low=0)
        # A single candidate needs no sample, and so must not advance the random generator.
        has_choice = TRUE if count.low > 1 else build_comparison(count, ">", 1)
        self._emit_assign(node.variable, select_value(has_choice, index, make_number(0, INTEGER)))
        self._builder.effects |= KernelEffects.SAMPLES

    def _emit_branch(self, node: soil.Branch) -> None:
        builder = self._builder
        condition = compile_condition(builder, node.condition)
        variables, bounds = builder.variables, builder.unchecked_bounds

        def capture_statement(statement: soil.Statement, is_taken: bool) -> list[Stmt]:
            builder.variables, builder.unchecked_bounds = dict(variables), dict(bounds)
            with capture_branch(builder, node.condition, is_taken, is_defined=is_taken) as block:
                self.emit_statement(statement)
            return block

        then_block = capture_statement(node.then, True)
        then_variables, then_bounds = builder.variables, builder.unchecked_bounds
        builder.emit_if(condition, then_block, capture_statement(node.otherwise, False))
        for name in variables:
            if then_variables[name] != builder.variables[name]:
                self._describe_variable(
                    name, merge_values(then_variables[name], builder.variables[name])
                )
        for feature, (low, high) in then_bounds.items():
            builder.widen_unchecked(feature, low, high)

    def _emit_to_fixpoint(self, body: soil.Statement, emit_loop: Callable[[], None]) -> None:
        """Emit a loop, assuming about what its `body` assigns only what holds in each iteration."""
        builder, written = self._builder, self._call_graph.get_writes(body)
        assigned = find_assigned_variables(body)
        builder.mark_unchecked(written)
        invalidate_facts(builder, written, assigned)
        names = [name for name in builder.variables if name in assigned]
        nullable = {name for name in names if builder.variables[name].is_nullable}
        while True:
            for name in names:
                type_ = builder.variables[name].type
                self._describe_variable(name, make_unknown(type_, PLACEHOLDER, name in nullable))
            at_entry = dict(builder.variables)
            with builder.capture_block() as block:
                emit_loop()
            nullable_at_exit = {name for name in names if builder.variables[name].is_nullable}
            builder.variables = at_entry
            if nullable_at_exit <= nullable:
                break
            nullable |= nullable_at_exit
        builder.emit(*block)

    def _emit_for(self, node: soil.For) -> None:
        builder, name = self._builder, node.variable.name
        # The collection is copied first if the body can change it.
        reads, names = self._call_graph.get_reads(node.source), collect_free_names(node.source)
        is_stable = reads.isdisjoint(self._call_graph.get_writes(node.body))
        if is_stable and find_assigned_variables(node.body).isdisjoint(names):
            items = streams.stream_collection(builder, node.source, "order", name)
        else:
            copy = builder.evaluate_once(builder.compile_value(node.source), "values")
            items = streams.stream_list(builder, copy, name)

        def emit_iteration(item: CompiledValue) -> None:
            shadowed = self._save_bindings([name])
            item = builder.evaluate_once(convert_value(builder, item, node.variable.type), name)
            builder.variables[name], self._targets[name] = item, item.expression
            self.emit_statement(node.body)
            self._restore_bindings([name], shadowed)

        with builder.open_if(items.guard):
            self._emit_to_fixpoint(node.body, lambda: items.emit_loop(emit_iteration))

    def _emit_while(self, node: soil.While) -> None:
        builder, message = self._builder, "this loop is still running after a million iterations"
        iteration = builder.create_local("iteration")
        raise_error = builder.program.build_error(node.location, message, "loop")

        def emit_loop() -> None:
            with builder.open_for(iteration, build_range(0, build_offset(MAX_LOOP_ITERATIONS, 1))):
                builder.emit_unless(compile_condition(builder, node.condition), BreakStmt())
                builder.emit_if(
                    build_comparison(iteration, "==", MAX_LOOP_ITERATIONS), [raise_error]
                )
                self.emit_statement(node.body)

        self._emit_to_fixpoint(node.body, emit_loop)

    def _emit_satisfy(self, node: soil.Satisfy) -> None:
        """Try every combination of values of the unknowns, and sample one of the solutions."""
        builder, written = self._builder, self._call_graph.get_writes(node)
        slots = self._emit_unknown_slots(node.unknowns)
        builder.program.journaled_features.update(written)
        invalidate_facts(builder, written)
        check = self._outline_statement(node.body)
        solutions = emit_new_list(builder, INTEGER_SEQUENCE, "solutions")
        combination = builder.create_local("combination")
        checkpoint = builder.create_local("checkpoint")
        with builder.open_for(
            combination, build_range(0, call_support(unknowns.count_combinations, slots))
        ):
            builder.emit_assign(checkpoint, JOURNAL_SIZE)
            builder.emit(run_support(unknowns.assign_combination, slots, combination))
            builder.emit_if(
                build_comparison(check, "==", 0), [build_append(solutions, combination)]
            )
            builder.emit(run_support(journal.roll_back, checkpoint))
        solution = sample_list_item(
            builder, solutions, [builder.program.build_rejection(node.reason)]
        )
        builder.emit(run_support(unknowns.assign_combination, slots, solution))
        if self._call_graph.get_writes(node.body):
            builder.emit(ExprStmt(check))
        builder.effects |= KernelEffects.SAMPLES

    def _emit_unknown_slots(self, nodes: Sequence[soil.Unknown]) -> NameExpr:
        """Emit a list of the distinct slots that `nodes` refer to, and return its variable."""
        builder = self._builder
        slots = emit_new_list(builder, INTEGER_SEQUENCE, "unknowns")

        def append_slot(column: StateColumn, item: CompiledValue) -> None:
            this = builder.to_guarded(item)
            builder.emit_if(this.guard, [build_append(slots, build_slot(builder, column, this))])

        for node in nodes:
            objects = streams.stream_collection(
                builder, streams.wrap_in_set(node.source), "membership"
            )
            with builder.open_if(objects.guard):
                objects.emit_loop(partial(append_slot, builder.spec.layout.columns[node.attribute]))
        if len(nodes) > 1 or isinstance(nodes[0].source.type, CollectionType):
            builder.emit_assign(slots, call_support(lists.to_set, slots))
        return slots

    def _outline_statement(self, node: soil.Statement) -> Expr:
        """Move `node` to a function that can be rejected by itself, and return the call of that."""
        builder, location = self._builder, node.location
        docstring = [f"The postconditions on sampled values  ({location.short_form})"]
        callee = builder.start_callee(f"{builder.name} check", docstring)
        callee.unchecked_bounds = builder.unchecked_bounds
        names = sorted(collect_free_names(node))
        names += [name for name in builder.variables if name.startswith(PRE_STATE_VARIABLE)]
        for name in names:
            prototype = replace(builder.variables[name], item_range=None)
            callee.variables[name] = callee.add_parameter(name, prototype)
        if not find_assigned_variables(node).isdisjoint(names):
            message = "this can't be compiled: `result` is given a value that depends on a draw"
            builder.program.diagnostics.add_error(location, message)
        StatementCompiler(callee, self._compile_invocation).emit_statement(node)
        callee.emit_return(0)
        builder.unchecked_bounds = callee.unchecked_bounds
        function = callee.finish_function(is_mergeable=True)
        return function.build_call(*(builder.variables[name] for name in names))


def sample_list_item(builder: FunctionBuilder, handle: Expr, on_empty: Sequence[Stmt]) -> Expr:
    """Emit `on_empty` for an empty list, and build a uniform sample of the words of the list."""
    size = call_support(lists.get_size, handle)
    builder.emit_if(build_comparison(size, "==", 0), on_empty)
    return call_support(lists.get_item, handle, call_support(sampling.sample_index, size))


def _is_initialization(statement: soil.Statement | None, name: str) -> bool:
    match statement:
        case soil.Assign(variable, value) | soil.Pick(variable, value):
            return variable.name == name and name not in collect_free_names(value)
    return False


def _flatten_blocks(node: soil.Statement) -> list[soil.Statement]:
    if isinstance(node, soil.Block) and not node.declared:
        return [inner for statement in node.statements for inner in _flatten_blocks(statement)]
    return [node]
