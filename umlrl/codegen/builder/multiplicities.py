"""Check the multiplicities of mutable links, and the consistency of nested regions' states."""

from collections.abc import Callable, Collection, Iterable

from umlrl.analysis.dependencies import StoredFeature
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.builder.entry_points import BEGIN_ANONYMOUS_CALL
from umlrl.codegen.builder.features import build_row_start, build_slot, get_rank_arguments
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.guards import RETURN_FALSE, emit_condition_return, emit_guard
from umlrl.codegen.builder.streams import stream_collection
from umlrl.codegen.builder.values import CompiledValue
from umlrl.codegen.ir.expressions import Expr, NameExpr
from umlrl.codegen.symbols import call_support
from umlrl.ir.lowering import expression_builders
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class, Region
from umlrl.ir.model.types import BOOLEAN
from umlrl.runtime.core.support import links
from umlrl.runtime.core.variables import INT64_MAX


def needs_multiplicity_check(spec: MdpSpec, written: Collection[StoredFeature]) -> bool:
    """Return whether a call that writes the features `written` needs `check_multiplicities`."""
    flags = spec.objects.pools.flags.values()
    # The attributes of an object can be written only while it exists, unless the call destroys it.
    structural = {
        feature for feature in written if isinstance(feature, Association) or feature in flags
    }
    affects_pool = any(
        structural & spec.call_graph.get_reads(check) for check in spec.pool_conditions
    )
    return affects_pool or bool(_find_constrained_associations(spec, written))


def _find_constrained_associations(
    spec: MdpSpec, features: Iterable[StoredFeature]
) -> list[Association]:
    """Return the associations among `features` with a multiplicity that no slot range enforces."""
    return [
        feature
        for feature in features
        if isinstance(feature, Association)
        and feature not in spec.managed_associations
        and _find_counted_ends(spec, feature)
    ]


def _find_counted_ends(spec: MdpSpec, association: Association) -> list[AssociationEnd]:
    stored_end, objects = get_stored_end(association), spec.objects
    return [
        end
        for end in (
            [stored_end.opposite] if stored_end.multiplicity.is_to_one else association.ends
        )
        if any(
            count not in objects.pools.get_multiplicity(end)
            for count in range(len(objects.get_instances(end.participant)) + 1)
        )
    ]


def _define_multiplicity(builder: FunctionBuilder, end: AssociationEnd) -> NameExpr:
    ranges = builder.spec.objects.pools.get_multiplicity(end).ranges
    words = [INT64_MAX if bound is None else bound for bounds in ranges for bound in bounds]
    handle = builder.constants.add_list(words)
    return builder.constants.define_number(
        end, f"{end.name} multiplicity", handle, str(end.multiplicity)
    )


def emit_multiplicity_check(builder: FunctionBuilder) -> None:
    """Emit the check of the links that the current call wrote."""
    spec, program = builder.spec, builder.program
    for association in _find_constrained_associations(spec, spec.layout.columns):
        end, column = get_stored_end(association), spec.layout.columns[association]
        extent = program.columns[column].first_slot, program.columns[column].length
        if end.multiplicity.is_to_one:
            is_valid = call_support(
                links.is_column_valid, *extent, _define_multiplicity(builder, end.opposite)
            )
        else:
            bounds = _define_multiplicity(builder, end), _define_multiplicity(builder, end.opposite)
            is_valid = call_support(links.is_matrix_valid, *extent, column.width, *bounds)
        builder.emit_unless(
            is_valid, program.build_rejection(f"a multiplicity of {association} would be broken")
        )
    for check in spec.pool_conditions:
        emit_guard(builder, check.condition, program.build_rejection(check.reason))
    builder.emit_return(0)


def emit_state_validation(builder: FunctionBuilder) -> None:
    """Emit the check of a complete state whose variables were set from outside."""
    spec, columns = builder.spec, builder.spec.layout.columns
    builder.emit(BEGIN_ANONYMOUS_CALL)
    for feature in columns:
        if isinstance(feature, Association):
            _emit_association_validation(builder, feature)
    for machine in spec.model.machines:
        for region in machine.iter_regions():
            if region.parent and region.literals and region.variable in columns:
                emit_guard(builder, _build_region_condition(spec, region), RETURN_FALSE)
    conditions = (check.condition for check in spec.pool_conditions)
    emit_condition_return(builder, expression_builders.build_and(conditions))


def _emit_association_validation(builder: FunctionBuilder, association: Association) -> None:
    stored_end, column = get_stored_end(association), builder.spec.layout.columns[association]
    names, is_to_one = builder.program.columns[column], stored_end.multiplicity.is_to_one

    def require_for_all(cls: Class, build_test: Callable[[CompiledValue], Expr]) -> None:
        instances = builder.spec.objects.pools.build_existing_instances(cls)
        objects = stream_collection(builder, instances, "membership", cls.name)
        objects.emit_loop(lambda this: builder.emit_unless(build_test(this), RETURN_FALSE))

    def build_row(this: CompiledValue) -> Expr:
        return build_slot(builder, column, build_row_start(column, this))

    def build_count(end: AssociationEnd, this: CompiledValue) -> Expr:
        if end is stored_end:
            return call_support(links.count_links, build_row(this), 1, column.width)
        if is_to_one:
            return call_support(links.count_partners, names.first_slot, names.length, this)
        return call_support(
            links.count_links, build_slot(builder, column, this), column.width, names.length
        )

    def require_multiplicity(end: AssociationEnd) -> None:
        bounds = _define_multiplicity(builder, end)
        require_for_all(
            end.opposite.participant,
            lambda this: call_support(links.is_in_multiplicity, bounds, build_count(end, this)),
        )

    for end in _find_counted_ends(builder.spec, association):
        require_multiplicity(end)
    if column.ranks:
        is_valid = call_support(links.has_valid_ranks, *get_rank_arguments(builder, column))
        builder.emit_unless(is_valid, RETURN_FALSE)
    elif stored_end.ordered and not is_to_one:
        require_for_all(
            column.cls, lambda this: call_support(links.is_row_valid, build_row(this), column.width)
        )


def _build_region_condition(spec: MdpSpec, region: Region) -> ocl.Expression:
    """Build the OCL condition that `region` has an active state exactly if its parent is active."""
    cls, variable = region.variable.owner, region.variable
    this = ocl.Variable(cls.name, type=cls)
    assert region.parent is not None
    is_inactive = build_standard_call(
        "oclIsUndefined", ocl.AttributeRead(this, variable, type=variable.type)
    )
    body = build_standard_call("xor", is_inactive, ocl.InState(this, region.parent, type=BOOLEAN))
    return ocl.Loop(
        "forAll", spec.objects.pools.build_existing_instances(cls), (this,), body, type=BOOLEAN
    )
