"""Infer a range for an Integer that postconditions sample, and that nothing bounds."""

from umlrl.analysis.inference.assumed_marks import assume_mark
from umlrl.analysis.inference.samples import ValueSampler
from umlrl.analysis.marks import get_mark_values
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.types import INTEGER
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.core.variables import Domain

_DEFAULT_WIDTH = 10
_MAX_WIDTH = 1000
"""The width is limited because every call tries each value of the range."""


def assume_draw_range(
    attribute: Attribute, domains: list[Domain], sampler: ValueSampler, diagnostics: Diagnostics
) -> None:
    """Add the bounds that the `@Range` of `attribute` lacks; `domains` are its current ones."""
    missing = [key for key in ("min", "max") if key not in get_mark_values(attribute, "Range")]
    values = sampler.objects.list_initial_values(attribute)
    values += [bound for domain in domains for bound in (domain.low, domain.high)]
    required = [value for value in values if value is not None] or [0]
    samples = sampler.get_samples(attribute, INTEGER)
    nearby = [x for x in samples if max(required) - _MAX_WIDTH <= x <= min(required) + _MAX_WIDTH]
    low, high = min(*required, *nearby, 0), max(*required, *nearby, 0)
    if missing == ["min"]:
        low = min(low, high - _DEFAULT_WIDTH)
    bounds = {"min": low, "max": max(high, low + _DEFAULT_WIDTH)}
    table = {key: bounds[key] for key in missing}
    description = " and ".join(f"{key} {value}" for key, value in table.items())
    message = f"`{attribute}`, which a postcondition samples, has {description}"
    assume_mark(AssumptionKind.VALUE, attribute, "Range", table, message, diagnostics)
