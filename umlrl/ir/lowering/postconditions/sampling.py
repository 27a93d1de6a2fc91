"""Find the attributes that postconditions constrain without assigning, which are sampled."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from umlrl.ir.lowering.expression_builders import build_is_true, build_standard_call
from umlrl.ir.lowering.postconditions.clauses import (
    BranchScope,
    ClauseContext,
    ClauseScope,
    LetScope,
    LoopScope,
    are_disjoint,
    collect_binders,
    is_subcontext,
)
from umlrl.ir.lowering.postconditions.writes import EffectStep, FeatureSlot, get_read_slot
from umlrl.ir.lowering.variable_binding import (
    are_equal_trees,
    collect_free_names,
    compute_tree_key,
    get_bound_variables,
    is_in_binder_scope,
)
from umlrl.ir.model.expressions import (
    AttributeRead,
    CollectionLiteral,
    Expression,
    If,
    Iterate,
    Let,
    Loop,
)
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.statements import Unknown
from umlrl.ir.model.types import CollectionType, get_element_type


@dataclass(frozen=True, eq=False)
class SampledAttribute:
    """An attribute to sample within `context`, of one object or of all in a collection."""

    context: ClauseContext
    source: Expression
    attribute: Attribute

    @cached_property
    def slot(self) -> FeatureSlot:
        """The slot that the sample writes."""
        return FeatureSlot(self.attribute, self.source)

    @property
    def key_ignoring_pre(self) -> Hashable:
        """A key that is equal for occurrences of the attribute with and without `@pre`."""
        return (self.attribute, compute_tree_key(self.source, ignore_pre=True))

    def build_unknown(self, depth: int) -> Unknown:
        """Return the `Satisfy` unknown, expressed within the first `depth` scopes of `context`."""
        source = build_source_collection(self.source, self.context[depth:])
        return Unknown(source, self.attribute, location=self.source.location)


def build_source_collection(source: Expression, context: ClauseContext) -> Expression:
    """Return an expression, valid outside `context`, for all values that `source` has in it."""
    for scope in reversed(context):
        source = _lift_out_of_scope(source, scope)
    return source


def _lift_out_of_scope(source: Expression, scope: ClauseScope) -> Expression:
    location, element = source.location, get_element_type(source.type)
    set_type = CollectionType("Set", element)
    if isinstance(scope, BranchScope):
        empty = CollectionLiteral((), type=set_type, location=location)
        if isinstance(source.type, CollectionType):
            source = build_standard_call("->asSet", source, type=set_type)
        else:
            source = CollectionLiteral((source,), type=set_type, location=location)
        branches = (source, empty) if scope.is_then_branch else (empty, source)
        return If(build_is_true(scope.expression), *branches, type=set_type, location=location)
    variable, items = scope.variable, scope.expression
    if isinstance(scope, LetScope):
        if variable.name not in collect_free_names(source):
            return source
        return Let(variable, scope.expression, source, type=source.type, location=location)
    items_type = items.type
    assert isinstance(items_type, CollectionType)
    if not are_equal_trees(source, variable):
        result_type = CollectionType("Sequence" if items_type.is_ordered else "Bag", element)
        items = Loop("collect", items, (variable,), source, type=result_type, location=location)
    elif items_type.is_unique:
        return items
    return build_standard_call("->asSet", items, type=set_type)


def find_sampled_attributes(
    steps: Sequence[EffectStep], modified: Iterable[tuple[ClauseContext, AttributeRead]]
) -> list[SampledAttribute]:
    """Return the unassigned attributes that are `modified`, or occur with and without `@pre`."""
    pre_contexts: dict[Hashable, dict[ClauseContext, None]] = {}
    post_reads: list[SampledAttribute] = []
    for step in steps:
        for occurrence, at_pre, is_in_condition in _iter_occurrences(step):
            if at_pre:
                pre_contexts.setdefault(occurrence.key_ignoring_pre, {})[occurrence.context] = None
            elif not is_in_condition:
                post_reads.append(occurrence)
    candidates = [
        SampledAttribute(scopes, read.source, read.attribute) for scopes, read in modified
    ]
    candidates += [
        replace(read, context=_merge_contexts(read.context, pre_context))
        for read in post_reads
        for pre_context in pre_contexts.get(read.key_ignoring_pre, ())
        if not are_disjoint(read.context, pre_context, read.source)
        and not _is_assigned(read.slot, pre_context, steps)
    ]
    samples: list[SampledAttribute] = []
    for candidate in sorted(candidates, key=lambda candidate: len(candidate.context)):
        slot, context = candidate.slot, candidate.context
        previous = (sample.context for sample in samples if sample.slot.key == slot.key)
        is_redundant = any(is_subcontext(context, outer) for outer in previous)
        if not is_redundant and not _is_assigned(slot, context, steps):
            samples.append(candidate)
    return samples


def _merge_contexts(one: ClauseContext, other: ClauseContext) -> ClauseContext:
    extra = tuple(scope for scope in other if scope not in one)
    return one if any(isinstance(scope, LoopScope) for scope in extra) else one + extra


def _is_assigned(slot: FeatureSlot, context: ClauseContext, steps: Sequence[EffectStep]) -> bool:
    writers = (step for step in steps if step.target and step.target.key == slot.key)
    return _is_covered(context, [step.context for step in writers])


def _is_covered(context: ClauseContext, others: Sequence[ClauseContext]) -> bool:
    """Return whether one of `others` is entered whenever `context` is."""
    suffixes = [
        tuple(scope for scope in other if scope not in context and not isinstance(scope, LetScope))
        for other in others
    ]
    if not all(suffixes):
        return True
    branches = {suffix[0]: None for suffix in suffixes if isinstance(suffix[0], BranchScope)}
    return any(
        all(
            _is_covered((branch,), [suffix for suffix in suffixes if suffix[0] is branch])
            for branch in (one, other)
        )
        for one, other in product(branches, repeat=2)
        if one.is_then_branch and not other.is_then_branch and one.expression is other.expression
    )


def _iter_occurrences(step: EffectStep) -> Iterator[tuple[SampledAttribute, bool, bool]]:
    """Yield `(attribute, at_pre, is_in_condition)` for each attribute that `step` reads."""
    conditions = [scope.expression for scope in step.context if isinstance(scope, BranchScope)]
    for roots, is_in_condition in (([step.clause.condition], False), (conditions, True)):
        binders = collect_binders(step.context, *roots)
        for root in (*roots, *(let.expression for let in binders if isinstance(let, LetScope))):
            for read, inner in _iter_attribute_reads(root, ()):
                source = build_source_collection(read.source, inner)
                occurrence = SampledAttribute(step.context, source, read.attribute)
                yield occurrence, read.at_pre, is_in_condition


def _iter_attribute_reads(
    node: Expression, inner: ClauseContext
) -> Iterator[tuple[AttributeRead, ClauseContext]]:
    if isinstance(node, AttributeRead):
        post_read = AttributeRead(node.source, node.attribute, type=node.type)
        names, scopes = collect_free_names(node.source), []
        for scope in reversed(inner):
            if not isinstance(scope, BranchScope) and scope.variable.name in names:
                names = names - {scope.variable.name} | collect_free_names(scope.expression)
                scopes.append(scope)
        if get_read_slot(post_read):
            yield node, tuple(reversed(scopes))
    bound: ClauseContext = ()
    if isinstance(node, Let):
        bound = (LetScope(node.value, node.variable),)
    elif isinstance(node, Loop | Iterate):
        bound = tuple(LoopScope(node.source, variable) for variable in node.variables)
        if isinstance(node, Iterate):
            bound += (LetScope(node.initial, node.accumulator),)
    for child in node.iter_children():
        if isinstance(child, Expression) and child not in get_bound_variables(node):
            child_context = inner + bound if is_in_binder_scope(node, child) else inner
            yield from _iter_attribute_reads(child, child_context)
