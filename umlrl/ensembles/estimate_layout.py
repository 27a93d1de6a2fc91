"""Bind each estimate to the objects of the instance, and allocate slots for the observed ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.dependencies import CallGraph
from umlrl.analysis.description import format_inline
from umlrl.analysis.external import Prediction
from umlrl.analysis.hash_keys import UNHASHED, hash_as
from umlrl.analysis.layout import StateColumn, StateLayout
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.spec import MdpSpec
from umlrl.ensembles.estimates import EstimateDeclaration
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.metamodel import Attribute, Class
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL
from umlrl.runtime.core.metadata import EstimatedQuery
from umlrl.runtime.core.state import MAX_OUTCOME_WORDS
from umlrl.runtime.core.variables import Domain

MAX_CATEGORY_COUNT = 1000


@dataclass(eq=False)
class BoundEstimate:
    """An estimate, with the objects that it is read for."""

    declaration: EstimateDeclaration = field(metadata=hash_as("estimate"))
    subjects: dict[Object, list[Object]]
    """The objects that dispatch to the query, each with its members if the query takes one."""
    metadata: EstimatedQuery = field(metadata=hash_as("described"))
    """The description that the runtime gets."""
    column: StateColumn | None = field(default=None, metadata=UNHASHED)
    """The slots of its values, if it is observed."""


def get_bound_estimates(spec: MdpSpec) -> list[BoundEstimate]:
    """Return the estimates of `spec`, indexed by `Prediction.number`."""
    return [extension for extension in spec.extensions if isinstance(extension, BoundEstimate)]


def bind_estimates(
    estimates: Iterable[EstimateDeclaration],
    horizon: int,
    constants: ConstantEvaluator,
    layout: StateLayout,
    diagnostics: Diagnostics,
) -> list[BoundEstimate]:
    """Bind `estimates` for episodes of `horizon` steps. Observed ones add a column to `layout`."""
    results, word_count = [], 0
    for index, estimate in enumerate(estimates):
        with diagnostics.catch_errors():
            _check_estimate(estimate, index, horizon, constants.call_graph)
            subjects = _find_subjects(estimate, constants)
            subject_count = sum(map(len, subjects.values())) if estimate.member else len(subjects)
            word_count += subject_count * (2 + len(estimate.inputs))
            if word_count > MAX_OUTCOME_WORDS:
                limit = f"{MAX_OUTCOME_WORDS:,} numbers at each tick"
                message = f"with `{estimate.query}`, the estimates read over {limit}"
                hint = "Narrow its members with `among`."
                raise InvalidModel.from_message(estimate.mark.location, message, hint)
            bound = BoundEstimate(
                estimate, subjects, _describe_query(estimate, subject_count, layout)
            )
            if estimate.observed:
                bound.column = _add_observation_column(bound, constants.objects, layout)
            results.append(bound)
    return results


def _check_estimate(
    estimate: EstimateDeclaration, index: int, horizon: int, call_graph: CallGraph
) -> None:
    query = estimate.query
    for tree in (estimate.target, estimate.guard, *estimate.inputs):
        nodes = call_graph.walk_with_callees(tree)
        if any(isinstance(node, Prediction) and node.number == index for node in nodes):
            message = f"the estimate `{query}` depends on itself"
            raise InvalidModel.from_message(tree.location, message)
    if estimate.max_ahead > horizon:
        message = f"`{query}` looks {estimate.max_ahead} ticks ahead, and an episode has {horizon}"
        raise InvalidModel.from_message(estimate.mark.values["ahead"].location, message)


def _find_subjects(
    estimate: EstimateDeclaration, constants: ConstantEvaluator
) -> dict[Object, list[Object]]:
    objects, query = constants.objects, estimate.query

    def find_members(obj: Object) -> list[Object]:
        if estimate.among:
            among = objects.pools.lower_text(estimate.among)
            return list(filter(None, constants.evaluate_mark(among, "`among`", obj).items))
        cls = estimate.member and estimate.member.type
        return objects.get_instances(cls) if isinstance(cls, Class) else []

    return {
        obj: find_members(obj)
        for obj in objects.get_instances(query.owner)
        if obj.cls.get_all_operations()[query.name] is query
    }


def _describe_query(
    estimate: EstimateDeclaration, subject_count: int, layout: StateLayout
) -> EstimatedQuery:
    inputs = [layout.get_domain(tree.type) for tree in estimate.inputs]
    for tree, domain in zip(estimate.inputs, inputs, strict=True):
        if len(domain.names) > MAX_CATEGORY_COUNT:
            message = f"this input has over {MAX_CATEGORY_COUNT:,} possible values"
            raise InvalidModel.from_message(tree.location, message, "Use their attributes instead.")
    values = estimate.mark.values
    keys = filter(values.__contains__, ("value", "until", "inputs", "guard"))
    return EstimatedQuery(
        str(estimate.query),
        {key: format_inline(values[key]) for key in keys},
        inputs,
        *_get_domains(estimate, layout),
        estimate.min_ahead,
        estimate.max_ahead,
        estimate.horizon is not None,
        estimate.is_time,
        subject_count,
    )


def _get_domains(estimate: EstimateDeclaration, layout: StateLayout) -> tuple[Domain, Domain]:
    """Return the domain of the training targets, and that of the query's result."""
    assert estimate.query.result is not None
    target, result = map(layout.get_domain, (estimate.target.type, estimate.query.result))
    if estimate.is_time:
        return Domain("real", 0, estimate.max_ahead), replace(
            result, low=0, high=estimate.max_ahead
        )
    if estimate.target.type is INTEGER:
        return Domain("real"), result
    is_probability = estimate.target.type is BOOLEAN and estimate.query.result is REAL
    return target, Domain("real", 0.0, 1.0) if is_probability else result


def _add_observation_column(
    bound: BoundEstimate, objects: ObjectTable, layout: StateLayout
) -> StateColumn:
    query = bound.declaration.query
    assert query.result is not None
    attribute = Attribute(f"{query.name}()", query.owner, query.result, location=query.location)
    for obj in bound.subjects:
        obj.values[attribute] = (objects.list_values(attribute.type) or [0])[0]
    return layout.add_attribute(attribute, dict.fromkeys(bound.subjects, bound.metadata.result))
