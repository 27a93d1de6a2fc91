"""Lower the postconditions of an operation without a body to its effect."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import filterfalse, starmap

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.expression_builders import (
    build_extent,
    build_integer,
    build_standard_call,
    build_sum,
)
from umlrl.ir.lowering.postconditions.clauses import (
    ClauseContext,
    ClauseScope,
    LetScope,
    LoopScope,
    PostconditionClause,
    PostconditionReader,
    are_disjoint,
    drop_unused_lets,
    is_subcontext,
)
from umlrl.ir.lowering.postconditions.creations import ObjectCreations
from umlrl.ir.lowering.postconditions.ordering import (
    build_nested_steps,
    is_iteration_local,
    sort_components,
    wrap_in_scope,
)
from umlrl.ir.lowering.postconditions.sampling import SampledAttribute, find_sampled_attributes
from umlrl.ir.lowering.postconditions.writes import (
    EffectStep,
    FeatureSlot,
    SlotFeature,
    build_check_step,
    build_write_step,
    iter_read_slots,
)
from umlrl.ir.lowering.statement_builders import EMPTY_BLOCK, build_block
from umlrl.ir.lowering.variable_binding import are_equal_trees, collect_free_names, compute_tree_key
from umlrl.ir.model.expressions import (
    AttributeRead,
    CollectionLiteral,
    Expression,
    Navigation,
    Span,
    StandardCall,
    Variable,
)
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Attribute, Operation
from umlrl.ir.model.statements import For, Satisfy, SetAttribute, SetRole, Statement
from umlrl.ir.model.types import INTEGER, CollectionType

type _DataflowNode = SampledAttribute | EffectStep

_USE_PRE_HINT = "Add `@pre` where the value before the call is meant."


def lower_postconditions(operation: Operation, diagnostics: Diagnostics) -> Statement:
    """Return a statement that establishes the postconditions of `operation`, or rejects the call.

    Args:
        operation: A type-checked operation without a body.
        diagnostics: Receives errors, such as equations that depend on each other.
    """
    creations = ObjectCreations(operation)
    reader = PostconditionReader(creations.operation)
    clauses = list(reader.read_clauses())
    has_result_equation = any(_is_result_equation(clause.condition) for clause in clauses)
    steps = [
        build_write_step(clause, has_result_equation=has_result_equation)
        or build_check_step(clause)
        for clause in clauses
    ]
    _report_unsupported_clauses(steps, diagnostics)
    samples = find_sampled_attributes(steps, reader.read_modified_attributes(diagnostics))
    statement = _EffectBuilder(operation, steps, samples, diagnostics).build_statement()
    if not creations.variables:
        return statement
    return build_block(*creations.statements, statement, declared=creations.variables.values())


def _is_result_equation(condition: Expression) -> bool:
    match condition:
        case StandardCall("=", (Variable(name="result"), _)):
            return True
    return False


def _report_unsupported_clauses(steps: Sequence[EffectStep], diagnostics: Diagnostics) -> None:
    has_result = any(step.target and step.target.feature is None for step in steps)
    for step in steps:
        for node in step.clause.condition.walk():
            if isinstance(node, StandardCall) and node.name == "oclIsNew":
                message = f"postcondition {step.clause.origin} refers to a new object"
                diagnostics.add_limitation(
                    node.location, message, "Give the operation a body that creates it."
                )
        if not has_result and "result" in collect_free_names(step.clause.condition):
            diagnostics.add_limitation(
                step.clause.condition.location,
                f"postcondition {step.clause.origin} reads `result`, which nothing assigns",
                "Add `result = ...`, or give the operation a body.",
            )


class _EffectBuilder:
    """Orders the writes, samples and checks of one operation, and nests them in their scopes."""

    def __init__(
        self,
        operation: Operation,
        steps: list[EffectStep],
        samples: list[SampledAttribute],
        diagnostics: Diagnostics,
    ) -> None:
        self.operation, self.samples, self.diagnostics = operation, samples, diagnostics

        self.writes = [
            step
            for step in steps
            if step.target and not _is_frame_condition(step) and not self._is_sampled(step)
        ]
        self.writes.sort(key=lambda step: step.rank)
        self.targets = [(step.target, step.context) for step in self.writes if step.target]
        self.targets += [(sample.slot, sample.context) for sample in samples]
        self.dependencies = {step: self._find_dependencies(step) for step in self.writes}
        self.checks = [
            build_check_step(step.clause)
            for step in steps
            if not (step.target and self._is_ensured(step))
        ]
        for step in (*self.writes, *self.checks):
            step.context = self._trim_context(step.context, step.inputs)

    def _is_sampled(self, step: EffectStep) -> bool:
        """Return whether `step` only constrains a sample. Assigning would bias the distribution."""
        return any(
            step.target
            and step.target.key == sample.slot.key
            and is_subcontext(step.context, sample.context)
            for sample in self.samples
        )

    def _find_dependencies(self, step: EffectStep) -> list[EffectStep]:
        return [
            writer
            for writer in self.writes
            if writer.target and step.find_aliasing_reads(writer.target, writer.context)
        ]

    def _is_ensured(self, step: EffectStep) -> bool:
        """Return whether the clause of `step` is true by construction, even under aliasing."""
        assert step.target
        for slot, context in self.targets:
            if slot is not step.target and slot.feature is step.target.feature:
                owner = slot.source if slot.key == step.target.key else None
                if not are_disjoint(step.context, context, owner):
                    return False
        if step not in self.dependencies:
            return _is_frame_condition(step)
        is_cyclic = step in find_reachable(self.dependencies[step], self.dependencies.__getitem__)
        return step.is_exact and not is_cyclic and not step.has_conflicting_iterations

    def _trim_context(self, context: ClauseContext, inputs: Sequence[Expression]) -> ClauseContext:
        """Drop unused `let`s, except invariant ones, which adjacent steps can then share."""
        written = {slot.feature for slot, _ in self.targets}
        used = drop_unused_lets(context, *inputs)
        invariants: list[Expression] = []
        for index, scope in enumerate(context):
            if isinstance(scope, LetScope) and scope not in used:
                scopes = (scope, *drop_unused_lets(context[:index], scope.expression))
                if not _reads_any(scopes, written):
                    invariants.append(scope.variable)
        return drop_unused_lets(context, *inputs, *invariants)

    def build_statement(self) -> Statement:
        """Return the deterministic steps, followed by one `Satisfy` for each sampling group."""
        groups = list(self._iter_sampling_groups())
        stochastic = {step for _, steps in groups for step in steps}
        deterministic = [step for step in (*self.writes, *self.checks) if step not in stochastic]
        return build_block(
            self._build_ordered(deterministic, 0), *starmap(self._build_satisfy, groups)
        )

    def _build_ordered(self, steps: Sequence[EffectStep], depth: int) -> Statement:
        """Return the writes in dependency order and then the checks, inside `depth` scopes."""
        graph = {
            step: [writer for writer in self.dependencies[step] if writer in steps]
            for step in steps
            if step.target
        }
        statements: list[Statement] = []
        acyclic: list[EffectStep] = []
        for component, is_cyclic in sort_components(graph):
            if is_cyclic:
                statements.append(build_nested_steps(acyclic, depth))
                statements.append(self._build_fixpoint(component, depth))
                acyclic = []
            else:
                acyclic += component
        checks = [step for step in steps if not step.target]
        return build_block(*statements, build_nested_steps(acyclic + checks, depth))

    def _build_fixpoint(self, steps: list[EffectStep], depth: int) -> Statement:
        """Iterate equations whose dependency order is known only at run time.

        Each pass fixes at least one more slot, and the checks that follow reject a true cycle.
        """
        graph = {step: [writer for writer in steps if _must_read(step, writer)] for step in steps}
        order: list[EffectStep] = []
        for component, is_cyclic in sort_components(graph):
            order += component
            if is_cyclic:
                self._report_cycle(component)
        body = build_block(*(build_nested_steps([step], depth) for step in order))
        location = order[0].statement.location
        slot_counts = [_build_slot_count(step, depth) for step in order]
        if not any(slot_counts):
            if len(order) == 1:
                return body
            pass_count: Expression = build_integer(len(order), location)
        else:
            # A branch that an early pass takes wrongly would leave its writes behind.
            scopes = (scope for step in order for scope in step.context)
            written = {step.target.feature for step in order if step.target}
            if _reads_any((scope for scope in scopes if not isinstance(scope, LetScope)), written):
                self._report_cycle(order)
            pass_count = reduce(
                build_sum, (size or build_integer(1, location) for size in slot_counts)
            )
        span = Span(build_integer(1, location), pass_count, type=INTEGER, location=location)
        sequence_type = CollectionType("Sequence", INTEGER)
        passes = CollectionLiteral((span,), type=sequence_type, location=location)
        counter = Variable("$pass", type=INTEGER, location=location)
        return For(counter, passes, body, location=location)

    def _report_cycle(self, steps: list[EffectStep]) -> None:
        names = list(dict.fromkeys(f"`{step.target}`" for step in steps))
        predicate = "depends on itself" if len(names) == 1 else "depend on each other"
        message = f"in the postconditions of {self.operation}, {' and '.join(names)} {predicate}"
        self.diagnostics.add_error(steps[0].clause.condition.location, message, _USE_PRE_HINT)

    def _iter_sampling_groups(self) -> Iterator[tuple[list[SampledAttribute], list[EffectStep]]]:
        """Partition the samples, and the steps that depend on them, into connected components."""
        steps, samples = [*self.writes, *self.checks], self.samples
        neighbors: dict[_DataflowNode, list[_DataflowNode]] = defaultdict(list)

        def link_readers(node: _DataflowNode) -> Iterator[_DataflowNode]:
            slot = node.slot if isinstance(node, SampledAttribute) else node.target
            for step in steps:
                if slot and step.find_aliasing_reads(slot, node.context):
                    neighbors[node].append(step)
                    neighbors[step].append(node)
                    yield step

        find_reachable(list[_DataflowNode](samples), link_readers)
        while samples:
            start: _DataflowNode = samples[0]
            is_member = find_reachable([start], neighbors.__getitem__).__contains__
            yield list(filter(is_member, samples)), list(filter(is_member, steps))
            samples = list(filterfalse(is_member, samples))

    def _build_satisfy(self, samples: list[SampledAttribute], steps: list[EffectStep]) -> Statement:
        written = [sample.slot for sample in samples]
        written += [step.target for step in steps if step.target]
        features = {slot.feature for slot in written}
        reads = [slot for step in steps for slot in step.reads if slot.feature in features]
        samples = [
            replace(sample, context=self._trim_context(sample.context, [sample.source]))
            for sample in samples
        ]
        for sample in samples:
            self._check_independence(sample, written)
        contexts = [sample.context for sample in samples] + [step.context for step in steps]
        shared = list(_iter_shared_scopes(contexts, written + reads))
        depth = len(shared)
        unknowns = [sample.build_unknown(depth) for sample in samples]
        names = " and ".join(dict.fromkeys(sample.attribute.name for sample in samples))
        result: Statement = Satisfy(
            tuple({compute_tree_key(unknown): unknown for unknown in unknowns}.values()),
            self._build_ordered(steps, depth),
            f"no value of {names} satisfies the postconditions of {self.operation}",
            location=samples[0].source.location,
        )
        for scope in reversed(shared):
            result = wrap_in_scope(scope, result)
        return result

    def _check_independence(self, sample: SampledAttribute, written: list[FeatureSlot]) -> None:
        """Report an error if the context or source of `sample` depends on a `written` slot."""
        clause = PostconditionClause(sample.context, sample.source, "")
        probe = EffectStep(clause, EMPTY_BLOCK, (sample.source,))
        if slots := [slot for slot in written if probe.find_aliasing_reads(slot, sample.context)]:
            self.diagnostics.add_error(
                sample.source.location,
                f"in the postconditions of {self.operation}, whether `{sample.attribute.name}` is "
                f"sampled depends on the sampled value of `{slots[0]}`",
                f"{_USE_PRE_HINT} Or list it in @Modifies, and constrain it in every branch.",
            )


def _iter_shared_scopes(
    contexts: list[ClauseContext], accessed: list[FeatureSlot]
) -> Iterator[ClauseScope]:
    """Yield the common prefix of `contexts`, up to a loop whose iterations share a slot."""
    for first, *others in zip(*contexts, strict=False):
        if any(scope is not first for scope in others):
            return
        if isinstance(first, LoopScope) and not all(
            is_iteration_local(slot, first) for slot in accessed
        ):
            return
        yield first


def _is_frame_condition(step: EffectStep) -> bool:
    """Return whether `step` only states that a feature keeps its `@pre` value."""
    match step.statement:
        case SetAttribute(source, attribute, AttributeRead(at_pre=True) as old):
            return old.attribute is attribute and are_equal_trees(old.source, source)
        case SetRole(source, end, Navigation(at_pre=True) as old):
            return old.far is end and are_equal_trees(old.source, source)
    return False


def _must_read(reader: EffectStep, writer: EffectStep) -> bool:
    """Return whether `reader` certainly reads the slot that `writer` writes."""
    assert writer.target
    reads = reader.find_aliasing_reads(writer.target, writer.context)
    return any(slot.key == writer.target.key for slot in reads)


def _reads_any(scopes: Iterable[ClauseScope], features: Container[SlotFeature]) -> bool:
    reads = (slot for scope in scopes for slot in iter_read_slots(scope.expression))
    return any(slot.feature in features for slot in reads)


def _build_slot_count(step: EffectStep, depth: int) -> Expression | None:
    """Return an upper bound on the number of slots that `step` writes, if it is in a loop."""
    is_in_loop = any(isinstance(scope, LoopScope) for scope in step.context[depth:])
    target = step.target
    if not (is_in_loop and target and target.feature):
        return None
    if isinstance(target.feature, Attribute):
        cls = target.feature.owner
    else:
        assert target.end
        cls = target.end.opposite.participant
    return build_standard_call("->size", build_extent(cls, step.statement.location), type=INTEGER)
