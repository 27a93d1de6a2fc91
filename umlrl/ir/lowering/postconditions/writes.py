"""Turn a postcondition clause into a write or a check, and find the slots that it reads."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from umlrl.ir.lowering.dispatch import get_implementations
from umlrl.ir.lowering.expression_builders import build_standard_call, is_constant
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.postconditions.clauses import (
    ClauseContext,
    PostconditionClause,
    are_disjoint,
    collect_loop_names,
    drop_unused_lets,
    strip_negations,
)
from umlrl.ir.lowering.statement_builders import build_branch, build_require
from umlrl.ir.lowering.variable_binding import compute_tree_key
from umlrl.ir.model.expressions import (
    AttributeRead,
    Expression,
    Navigation,
    QueryCall,
    StandardCall,
    TypeCall,
    Variable,
)
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Operation
from umlrl.ir.model.statements import Assign, Delete, Insert, SetAttribute, SetRole, Statement
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import INTEGER, REAL, CollectionType, Type

type SlotFeature = Attribute | Association | None
"""None stands for `result`."""

type DerivedDefinition = Attribute | Operation | Association
"""A derived attribute, a query, or an association with a derived end."""


@dataclass(frozen=True, eq=False)
class FeatureSlot:
    """A feature of the object `source`, or of any object if `source` is None."""

    feature: SlotFeature
    source: Expression | None = None
    end: AssociationEnd | None = None

    @cached_property
    def key(self) -> Hashable:
        """A key that is equal only for slots that must alias."""
        if self.source is None:
            return self if self.feature else "result"
        return (self.feature, self.end, compute_tree_key(self.source))

    def __str__(self) -> str:
        element = self.end or self.feature
        return element.name if element else "result"


@dataclass(eq=False)
class EffectStep:
    """A statement that establishes a clause by writing `target`, or else checks the clause."""

    clause: PostconditionClause
    statement: Statement
    inputs: tuple[Expression, ...]
    target: FeatureSlot | None = None
    is_exact: bool = True
    """Whether the statement alone guarantees the clause, so that no check is needed."""
    rank: int = 0
    """The sort key for steps that do not depend on each other."""
    context: ClauseContext = field(init=False)

    def __post_init__(self) -> None:
        self.context = self.clause.context

    @cached_property
    def reads(self) -> list[FeatureSlot]:
        """The post-state slots that the step and its context read."""
        scopes = drop_unused_lets(self.context, *self.inputs)
        trees = (*self.inputs, *(scope.expression for scope in scopes))
        return [*iter_read_slots(tree) for tree in trees]

    def find_aliasing_reads(self, target: FeatureSlot, context: ClauseContext) -> list[FeatureSlot]:
        """Return the reads that may observe a write to `target` in `context`."""
        return [
            slot
            for slot in self.reads
            if slot.feature is target.feature
            and not are_disjoint(
                self.context, context, target.source if slot.key == target.key else None
            )
        ]

    @property
    def has_conflicting_iterations(self) -> bool:
        """Whether two iterations of its loops may write different values to one slot."""
        assert self.target
        statement, source = self.statement, self.target.source
        if isinstance(statement, SetRole) and statement.end.opposite.multiplicity.is_to_one:
            return bool(collect_loop_names(self.context, *self.inputs))
        if not isinstance(statement, Assign | SetAttribute | SetRole):
            return False
        owner_names = {source.name} if isinstance(source, Variable) else set()
        return not collect_loop_names(self.context, statement.value) <= owner_names


def get_read_slot(node: Node) -> FeatureSlot | None:
    """Return the post-state slot that `node` itself reads, if it reads a stored feature."""
    match node:
        case AttributeRead(source, attribute, at_pre=False) if not attribute.derivation:
            return None if attribute.owner.kind == "dataType" else FeatureSlot(attribute, source)
        case Navigation(at_pre=False) if end := node.far or node.near:
            return FeatureSlot(end.association, node.source, node.far)
        case Variable(name="result"):
            return FeatureSlot(None)
    return None


def iter_read_slots(expression: Expression) -> Iterator[FeatureSlot]:
    """Yield the post-state slots that `expression` reads, including through derived features."""
    for node in expression.walk():
        if slot := get_read_slot(node):
            yield slot
        if definition := _get_definition(node):
            assert isinstance(node, AttributeRead | QueryCall | Navigation)
            for feature, end, is_on_self in _collect_transitive_reads(definition):
                yield FeatureSlot(feature, node.source if is_on_self else None, end)


def _get_definition(node: Node) -> DerivedDefinition | None:
    match node:
        case AttributeRead(at_pre=False) if node.attribute.derivation:
            return node.attribute
        case QueryCall(at_pre=False):
            return node.operation
        case Navigation(at_pre=False, far=AssociationEnd() as far) if far.association.is_derived:
            return far.association
    return None


@memoize_on_element
def _collect_transitive_reads(
    definition: DerivedDefinition,
) -> set[tuple[SlotFeature, AssociationEnd | None, bool]]:
    """Return `(feature, end, is_on_self)` for each feature that `definition` reads transitively."""
    reads: set[tuple[SlotFeature, AssociationEnd | None, bool]] = set()
    pending, visited = [(definition, True)], {(definition, True)}
    while pending:
        current, is_on_self = pending.pop()
        if isinstance(current, Association):
            is_on_self = False
            roles = (role for end in current.ends for role in end.participant.roles)
            reads |= {
                (role.association, None, False) for role in roles if role.subsets or role.redefines
            }
        for node in (*text.expression.walk() for text in _get_bodies(current)):
            source = getattr(node, "source", None)
            is_source_self = is_on_self and isinstance(source, Variable) and source.name == "self"
            if (slot := get_read_slot(node)) and slot.feature:
                reads.add((slot.feature, slot.end, is_source_self))
            if (callee := _get_definition(node)) and (callee, is_source_self) not in visited:
                visited.add((callee, is_source_self))
                pending.append((callee, is_source_self))
    return reads


def _get_bodies(definition: DerivedDefinition) -> list[Ocl]:
    texts: list[object]
    if isinstance(definition, Operation):
        texts = [override.body for override in get_implementations(definition)]
    elif isinstance(definition, Attribute):
        texts = [definition.derivation]
    else:
        texts = [end.derivation for end in definition.ends]
    return [text for text in texts if isinstance(text, Ocl)]


def _get_writable_slot(expression: Expression) -> FeatureSlot | None:
    if isinstance(expression, Navigation):
        far = expression.far
        if not (far and expression.near and far.association.is_plain) or far.association.is_derived:
            return None
    return get_read_slot(expression)


def build_check_step(clause: PostconditionClause) -> EffectStep:
    """Return a step that rejects the call unless `clause` is true."""
    statement = build_require(
        clause.condition, clause.reason, clause.condition.location, clause.label
    )
    return EffectStep(clause, statement, (clause.condition,))


def build_write_step(
    clause: PostconditionClause, *, has_result_equation: bool
) -> EffectStep | None:
    """Return the step that establishes `clause`, or None if it has no assignable form.

    Unless `has_result_equation` is true, `x = result` assigns `result` instead of `x`.
    """
    subject, truth_value = strip_negations(clause.condition)
    is_positive = is_constant(truth_value, True)
    match subject:
        case StandardCall("=", (left, right)) if is_positive:
            if isinstance(right, Variable) and right.name == "result" and not has_result_equation:
                left, right = right, left
            return _build_assignment(clause, left, right) or _build_assignment(clause, right, left)
        case StandardCall("->includes" | "->excludes" as name, (role, partner)):
            return _build_link_step(clause, role, partner, (name == "->includes") == is_positive)
        case AttributeRead() | Variable():
            return _build_assignment(clause, subject, truth_value)
    return None


def _build_assignment(
    clause: PostconditionClause, target: Expression, expression: Expression
) -> EffectStep | None:
    slot = _get_writable_slot(target)
    value = _convert_value(expression, target.type)
    if slot is None or value is None:
        return None
    location = clause.condition.location
    statement: Statement
    if isinstance(target, Variable):
        statement = Assign(target, value, location=location)
    elif isinstance(target, AttributeRead):
        statement = SetAttribute(target.source, target.attribute, value, location=location)
    else:
        assert slot.source and slot.end
        statement = SetRole(slot.source, slot.end, value, location=location)
    inputs = (slot.source, value) if slot.source else (value,)
    return EffectStep(clause, statement, inputs, slot, is_exact=value is expression)


def _convert_value(value: Expression, target_type: Type) -> Expression | None:
    """Return the only value of `target_type` that can equal `value`, or None if there is none."""
    if value.type.conforms_to(target_type):
        return value
    if target_type is INTEGER and value.type is REAL:
        return build_standard_call("round", value, type=INTEGER)
    if target_type.conforms_to(value.type) and not isinstance(target_type, CollectionType):
        return TypeCall("oclAsType", value, target_type, type=target_type, location=value.location)
    return None


def _build_link_step(
    clause: PostconditionClause, role: Expression, expression: Expression, is_insertion: bool
) -> EffectStep | None:
    match role:
        case StandardCall("oclAsSet", (navigation,)) | navigation:
            slot = _get_writable_slot(navigation)
    if not (slot and slot.source and slot.end):
        return None
    partner = _convert_value(expression, slot.end.participant)
    if partner is None:
        return None
    pair = (slot.source, partner) if slot.end.index else (partner, slot.source)
    change_type, test_name = (Insert, "->includes") if is_insertion else (Delete, "->excludes")
    change = change_type(slot.end.association, pair, location=clause.condition.location)
    # Both tests are false for an undefined role, so the change then runs and rejects the call.
    statement = build_branch(
        build_standard_call("not", build_standard_call(test_name, role, partner)), change
    )
    # Deleting first frees a to-one end for the link that replaces the old one.
    return EffectStep(
        clause,
        statement,
        pair,
        slot,
        is_exact=partner is expression,
        rank=1 if is_insertion else -1,
    )
