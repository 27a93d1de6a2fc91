"""Lower the formation of ensembles to SOIL statements, which run as the first event of every tick.

The event dissolves all ensembles, and then forms them by nesting depth and in order of priority.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from umlrl.analysis.behaviors import Behavior, EventOccurrence
from umlrl.analysis.calls import BoundCall
from umlrl.analysis.external import Allotment
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.tree_builders import (
    NULL,
    build_at,
    build_constant_sequence,
    build_integer,
    build_internal_call,
    build_is_defined,
    build_navigation,
    build_not,
    build_size,
    build_unlinked_test,
    is_closed,
)
from umlrl.ensembles.declarations import MEMBER_VARIABLE, DynamicRole, Ensembles, EnsembleType
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.ir.diagnostics import UNKNOWN_LOCATION
from umlrl.ir.lowering.expression_builders import TRUE, build_and, build_standard_call
from umlrl.ir.lowering.statement_builders import (
    build_block,
    build_branch,
    build_if_chain,
    build_self,
    build_self_read,
    build_self_write,
)
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import Attribute, Class, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression, Statement
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType, TupleType

_FORM, _DISSOLVE = "«form»", "«dissolve»"
"""The names of the internal operations of an ensemble."""

_NO_LIMIT = 2**40


@dataclass(frozen=True)
class Formation:
    """The lowered formation of ensembles. Both fields are empty if there is no ensemble."""

    events: list[BoundCall]
    """The one event that forms all ensembles."""
    procedures: dict[tuple[Class, str], Statement]
    """The effects of the internal operations that it calls, by class and name."""


def lower_formation(ensembles: Ensembles, objects: ObjectTable) -> Formation:
    """Build the formation event of `ensembles`, and the procedures that it calls."""
    builders = [_FormationBuilder(e, ensembles.flags, objects) for e in ensembles.types.values()]
    procedures = {}
    for builder in builders:
        procedures[builder.ensemble.cls, _FORM] = builder.build_form_procedure()
        procedures[builder.ensemble.cls, _DISSOLVE] = builder.build_dissolve_procedure()
    if not (builders := [builder for builder in builders if builder.instances]):
        return Formation([], procedures)
    statements = [builder.build_call_on_all(_DISSOLVE) for builder in builders]
    for _, level in groupby(builders, lambda builder: builder.ensemble.depth):
        statements.append(_build_in_priority_order(list(level), objects.graph))
    effect = objects.pools.lower_tree(build_block(*statements))
    # A call needs a target, and the effect does not depend on which.
    target = next(obj for obj in objects.all if obj.cls in ensembles.types)
    cls = target.cls
    operation = Operation("«form all»", cls, location=cls.location, implicit=True)
    always = EventOccurrence("probability", Ocl("1", cls.location, tree=build_integer(1)))
    behavior = Behavior(operation, cls, (), effect, "event", occurrence=always)
    return Formation([BoundCall(behavior, target, label="formEnsembles")], procedures)


class _FormationBuilder:
    """Builds the statements for one ensemble class. `self` in them is one of its objects."""

    def __init__(
        self, ensemble: EnsembleType, flags: Mapping[Class, Attribute], objects: ObjectTable
    ) -> None:
        self.ensemble, self._cls, self._location = ensemble, ensemble.cls, ensemble.mark.location
        self._flags, self._pools = flags, objects.pools
        self.instances = objects.get_direct_instances(ensemble.cls)

    def build_self(self) -> Variable:
        return Variable("self", type=self._cls)

    def build_instances(self) -> Expression:
        return build_constant_sequence(self.instances, self._cls)

    def build_sort_key(self) -> Expression:
        """Build a key that sorts the highest priority first, and an undefined one last."""
        priority = self.ensemble.priority or build_integer(0)
        key, last = Variable("$priority", type=priority.type), ocl.Constant(1e308, type=REAL)
        body = ocl.If(build_is_defined(key), key, last, type=REAL)
        return ocl.Let(key, _build_negation(priority), body, type=REAL)

    def build_form_procedure(self) -> Statement:
        roles = map(self._build_greedy_selection, self.ensemble.roles)
        return build_block(self._build_activation(), *roles)

    def build_dissolve_procedure(self) -> Statement:
        this, roles = build_self(self._cls, self._location), self.ensemble.roles
        clears = [soil.SetRole(this, role.end, NULL, location=role.mark.location) for role in roles]
        return build_block(*clears, self._build_flag_write(False))

    def build_call_on_all(self, name: str) -> Statement:
        call = build_internal_call(self.build_self(), name)
        return soil.For(self.build_self(), self.build_instances(), call, location=self._location)

    def build_form_all(self) -> Statement:
        """Form all objects of the class. With a heuristic, they form together, role by role."""
        if not self.ensemble.has_heuristic:
            return self.build_call_on_all(_FORM)
        this, order = self.build_self(), self.build_instances()
        by_priority, statements = Variable("$ensembles", type=order.type), list[Statement]()
        if self.ensemble.priority:
            sorted_order = _build_sorted(order, this, self.build_sort_key())
            statements.append(soil.Assign(by_priority, sorted_order))
            order = by_priority
        statements.append(soil.For(this, order, self._build_activation()))
        for role in self.ensemble.roles:
            if role.heuristic:
                statements.append(self._build_heuristic_selection(role, order))
            else:
                statements.append(soil.For(this, order, self._build_greedy_selection(role)))
        return build_block(*statements, declared=[by_priority])

    def _build_is_formed(self) -> Expression:
        return build_self_read(self._cls, self._flags[self._cls], UNKNOWN_LOCATION)

    def _build_flag_write(self, is_formed: bool) -> Statement:
        return build_self_write(self._cls, self._flags[self._cls], is_formed, self._location)

    def _build_activation(self) -> Statement:
        """Set the flag if the ensemble exists, its parent is formed and its situation holds."""
        conditions = [self._pools.build_exists_test(self.build_self())]
        if within := self.ensemble.within:
            assert isinstance(within.type, Class)
            conditions.append(ocl.AttributeRead(within, self._flags[within.type], type=BOOLEAN))
        conditions.append(self.ensemble.situation or TRUE)
        return build_branch(build_and(conditions), self._build_flag_write(True))

    def _build_greedy_selection(self, role: DynamicRole) -> Statement:
        """Fill `role` with the best candidates, or dissolve the ensemble if there are too few."""
        this, sequence = self.build_self(), _build_candidates(role)
        candidates = Variable("$candidates", type=sequence.type)
        min_size, count = Variable("$min_size", type=INTEGER), Variable("$count", type=INTEGER)
        if role.utility:
            sequence = _build_sorted(sequence, _declare_member(role), _build_negation(role.utility))
        statements: list[Statement] = [soil.Assign(candidates, sequence)]
        size, is_feasible = build_size(candidates), build_is_defined(candidates)
        assignment = _build_role_write(this, role, candidates)
        if max_size := _build_max_size(role):
            limited = build_standard_call("min", max_size, size, type=INTEGER)
            statements.append(soil.Assign(count, limited))
            bounds = build_integer(1), count
            best = build_standard_call("->subSequence", candidates, *bounds, type=candidates.type)
            is_positive = build_standard_call(">", count, build_integer(0))
            assignment = build_branch(is_positive, _build_role_write(this, role, best))
            size, is_feasible = count, build_is_defined(count)
        if role.min_size:
            statements.append(soil.Assign(min_size, role.min_size))
            is_feasible = build_standard_call("<=", min_size, size)
        dissolve = build_internal_call(self.build_self(), _DISSOLVE)
        statements.append(build_branch(is_feasible, assignment, dissolve))
        body = build_block(*statements, declared=[candidates, min_size, count])
        return build_branch(self._build_is_formed(), body)

    def _build_heuristic_selection(self, role: DynamicRole, order: Expression) -> Statement:
        """Let the heuristic of `role` distribute members among the formed ensembles in `order`."""
        assert role.heuristic
        this, is_formed = self.build_self(), self._build_is_formed()
        min_size = role.min_size or build_integer(0)
        max_size = _build_max_size(role) or build_integer(_NO_LIMIT)
        is_defined = build_and(map(build_is_defined, (min_size, max_size, role.among)))
        is_invalid = build_standard_call("and", is_formed, build_not(is_defined))
        dissolve_invalid = build_branch(is_invalid, build_internal_call(this, _DISSOLVE))

        bidders, position = Variable("$bidders", type=order.type), Variable("$index", type=INTEGER)
        group_type = CollectionType("Sequence", role.end.participant)
        groups = Variable("$groups", type=CollectionType("Sequence", group_type))
        bids = _build_collect(bidders, this, _build_bid(role, min_size, max_size))
        group, bidder = build_at(groups, position), build_at(bidders, position)
        assignment = _build_role_write(bidder, role, group)
        dissolve = build_internal_call(bidder, _DISSOLVE)
        assign_group = build_branch(build_is_defined(group), assignment, dissolve)
        return build_block(
            soil.For(this, order, dissolve_invalid),
            soil.Assign(bidders, ocl.Loop("select", order, (this,), is_formed, type=order.type)),
            soil.Assign(groups, Allotment(role.heuristic, bids, type=groups.type)),
            soil.For(position, _build_range(build_size(bidders)), assign_group),
            declared=[bidders, groups],
        )


def _build_in_priority_order(builders: list[_FormationBuilder], graph: ObjectGraph) -> Statement:
    """Form the ensembles of one nesting depth, those with the highest priority first."""
    if all(is_closed(builder.build_sort_key()) for builder in builders):
        evaluate = Interpreter(graph).evaluate_expression
        builders.sort(key=lambda b: evaluate(b.build_sort_key(), {"self": b.instances[0]}))
        return build_block(*(builder.build_form_all() for builder in builders))
    # Sort indices at run time: one per object, or one for all objects of a class with a heuristic.
    index, stop = Variable("$index", type=INTEGER), 0
    keys, cases = [], []
    for builder in builders:
        this, instances, start = builder.build_self(), builder.build_instances(), stop
        if builder.ensemble.has_heuristic:
            stop += 1
            all_keys = _build_collect(instances, this, builder.build_sort_key())
            key, form = build_standard_call("->min", all_keys, type=REAL), builder.build_form_all()
        else:
            stop += len(builder.instances)
            offset = build_standard_call("-", index, build_integer(start), type=INTEGER)
            target = build_at(instances, offset)
            key = ocl.Let(this, target, builder.build_sort_key(), type=REAL)
            form = build_internal_call(target, _FORM)
        is_in_class = build_standard_call("<=", index, build_integer(stop))
        keys.append((is_in_class, key))
        cases.append((is_in_class, form))
    sort_key = keys.pop()[1]
    for is_in_class, key in reversed(keys):
        sort_key = ocl.If(is_in_class, key, sort_key, type=REAL)
    order = _build_sorted(_build_range(build_integer(stop)), index, sort_key)
    return soil.For(index, order, build_if_chain(cases, None))


def _build_bid(role: DynamicRole, min_size: Expression, max_size: Expression) -> Expression:
    """Build the tuple that one ensemble passes to a heuristic."""
    sequence = _build_candidates(role)
    candidates = Variable("$candidates", type=sequence.type)
    features = (role.utility,) if role.utility else tuple(role.position)
    values: Expression = ocl.CollectionLiteral(features, type=CollectionType("Sequence", REAL))
    values = _build_collect(candidates, _declare_member(role), values) if features else values
    # A tuple stores its parts sorted by name, and the runtime reads them in this order.
    parts = {"candidates": candidates, "least": min_size, "most": max_size, "values": values}
    type_ = TupleType(tuple((name, part.type) for name, part in parts.items()))
    bid = ocl.TupleLiteral(tuple(parts.values()), type=type_)
    return ocl.Let(candidates, sequence, bid, type=type_)


def _declare_member(role: DynamicRole) -> Variable:
    return Variable(MEMBER_VARIABLE, type=role.end.participant)


def _build_candidates(role: DynamicRole) -> Expression:
    """Build the sequence of the eligible objects, without duplicates, in the order of `among`."""
    member, source = _declare_member(role), role.among
    assert isinstance(source.type, CollectionType)
    if not source.type.is_unique:
        set_type = replace(source.type, kind="OrderedSet" if source.type.is_ordered else "Set")
        source = build_standard_call(f"->as{set_type.kind}", source, type=set_type)
    type_ = CollectionType("Sequence", member.type)
    sequence = build_standard_call("->asSequence", source, type=type_)
    is_eligible = build_and(_iter_eligibility_tests(role))
    return ocl.Loop("select", sequence, (member,), is_eligible, type=type_)


def _iter_eligibility_tests(role: DynamicRole) -> Iterator[Expression]:
    member, ensemble_end = _declare_member(role), role.end.opposite
    if ensemble_end.multiplicity.is_to_one:
        yield build_unlinked_test(member, ensemble_end)
    elif (upper := ensemble_end.multiplicity.upper) is not None:
        membership_count = build_size(build_navigation(member, ensemble_end))
        yield build_standard_call("<", membership_count, build_integer(upper))
    yield role.where or TRUE
    yield from map(build_is_defined, filter(None, [member, role.utility, *role.position]))


def _build_role_write(ensemble: Expression, role: DynamicRole, members: Expression) -> Statement:
    if role.end.multiplicity.is_to_one:
        members = build_standard_call("->first", members, type=role.end.participant)
    return soil.SetRole(ensemble, role.end, members, location=role.mark.location)


def _build_max_size(role: DynamicRole) -> Expression | None:
    """Build the smaller of `max` and the upper bound of the multiplicity, if there is either."""
    if (upper := role.end.multiplicity.upper) is None:
        return role.max_size
    if role.max_size is None:
        return build_integer(upper)
    return build_standard_call("min", role.max_size, build_integer(upper), type=INTEGER)


def _build_negation(number: Expression) -> Expression:
    match number:
        case ocl.StandardCall("negate", (operand,)):
            return operand
    return build_standard_call("negate", number, type=number.type)


def _build_range(last: Expression) -> Expression:
    """Build `Sequence{1..last}`."""
    span = ocl.Span(build_integer(1), last, type=INTEGER)
    return ocl.CollectionLiteral((span,), type=CollectionType("Sequence", INTEGER))


def _build_sorted(source: Expression, variable: Variable, key: Expression) -> Expression:
    return ocl.Loop("sortedBy", source, (variable,), key, type=source.type)


def _build_collect(source: Expression, variable: Variable, body: Expression) -> Expression:
    element = body.type.element if isinstance(body.type, CollectionType) else body.type
    return ocl.Loop("collect", source, (variable,), body, type=CollectionType("Sequence", element))
