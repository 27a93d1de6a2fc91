"""The ranges of numeric variables: from `@Range`, from invariants, or from a timer's delay."""

import math
from functools import partial
from typing import cast

from umlrl.analysis.behaviors import EventOccurrence
from umlrl.analysis.checks import build_invariant_condition
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.marks import read_keyword, read_ocl
from umlrl.analysis.traversal import list_inherited_invariants
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.expression_builders import iter_conjuncts
from umlrl.ir.model.expressions import AttributeRead, Variable
from umlrl.ir.model.limits import MAX_EXACT_INTEGER
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import INTEGER, REAL
from umlrl.runtime.core.variables import Domain, RangeMode


def has_marked_range(attribute: Attribute) -> bool:
    """Return whether `attribute` has a `@Range` that does more than make it nullable."""
    mark = attribute.marks.get("Range")
    return mark is not None and mark.values.keys() != {"nullable"}


def evaluate_marked_ranges(
    attribute: Attribute, objects: list[Object], constants: ConstantEvaluator
) -> dict[Object, Domain]:
    """Evaluate the `@Range` of `attribute` for each of `objects`, or raise InvalidModel."""
    mark, is_real = attribute.marks["Range"], attribute.type is REAL
    make_error = partial(InvalidModel.from_message, mark.location)
    if attribute.type not in (INTEGER, REAL):
        raise make_error(
            f"@Range needs an Integer or a Real, but `{attribute}` is {attribute.type}"
        )
    mode = cast(RangeMode | None, read_keyword(mark, "edge", ("block", "clip", "fail")))
    if "bins" in mark.values and not (is_real and {"min", "max"} <= mark.values.keys()):
        raise make_error("`bins` needs a Real that has both `min` and `max`")
    diagnostics, scope = Diagnostics(), NameScope(constants.objects.model, attribute.owner)
    types = {"min": attribute.type, "max": attribute.type, "bins": INTEGER}
    texts = {
        key: checked
        for key, text in mark.values.items()
        if key in types and (checked := read_ocl(text, scope, types[key], diagnostics))
    }
    diagnostics.raise_errors()
    domains = {}
    for obj in objects:
        values = {key: constants.evaluate_mark(texts[key], f"`{key}`", obj) for key in texts}
        bounds = {key: float(value) if is_real else value for key, value in values.items()}
        low, high, bins = bounds.get("min"), bounds.get("max"), values.get("bins")
        if low is not None and high is not None and low > high:
            raise make_error(f"the range of {obj.name}.{attribute.name} is empty")
        if bins is not None and bins < 1:
            raise make_error("`bins` must be at least 1")
        domains[obj] = Domain("real" if is_real else "integer", low, high, edge=mode, bins=bins)
    return domains


def infer_invariant_range(
    attribute: Attribute, obj: Object, constants: ConstantEvaluator
) -> Domain:
    """Return the range of an Integer, bounded if the non-goal invariants give both bounds."""
    clauses = [
        clause
        for invariant in list_inherited_invariants(obj.cls)
        if "Goal" not in invariant.marks and not invariant.existential
        for clause in iter_conjuncts(build_invariant_condition(invariant))
    ]

    def is_subject(node: Expression) -> bool:
        match node:
            case AttributeRead(source=Variable(name="self")):
                return node.attribute is attribute
        return False

    return Domain("integer", *(constants.find_bounds(clauses, is_subject, obj) or ()))


def compute_timer_range(
    occurrence: EventOccurrence, obj: Object, tick: float, constants: ConstantEvaluator
) -> Domain:
    """Return the range of a timer that counts ticks. It is bounded if the delay is constant."""
    delay, seconds = occurrence.value.expression, None
    if constants.can_evaluate(delay, ["self"]):
        seconds = constants.evaluate(delay, {"self": obj})
    if seconds is None or abs(seconds / tick) > MAX_EXACT_INTEGER:
        return Domain("integer", 0)
    tick_count = max(1, math.floor(seconds / tick) - 1)
    while tick_count * tick < seconds * (1 - 1e-12):
        tick_count += 1
    return Domain("integer", 0, tick_count - 1)
