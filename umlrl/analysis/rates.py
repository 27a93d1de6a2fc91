"""The error with which ticks approximate an event that has a rate.

An event fires at most once per tick, with the probability 1 - exp(-rate * tick). That is close to
the expected count, rate * tick, only while the product is small.
"""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.calls import BoundCall
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.spec import MdpSpec
from umlrl.analysis.tree_builders import build_constant_sequence, build_integer
from umlrl.interpreter.values import EvaluationError, Value
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.expression_builders import build_and, build_standard_call
from umlrl.ir.model.expressions import Loop, Variable
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import CollectionType

MAX_RATE_ERROR = 0.05
"""The fraction of an event's occurrences that ticks may lose without a warning."""


@dataclass(frozen=True, eq=False)
class RateEvent:
    """An operation that has `@Event(rate=...)`, with its call on each object."""

    behavior: Behavior
    rate: Ocl
    first_stage: int
    calls: list[BoundCall] = field(default_factory=list)

    @property
    def variables(self) -> list[Variable]:
        """The variables that the rate and the guards can read."""
        return [Variable("self", type=self.behavior.cls), *self.behavior.chosen_parameters]

    def list_bindings(self) -> list[tuple[Value, ...]]:
        """List the values of `variables` with which the event can fire."""
        if not self.behavior.chosen_parameters:
            return [(call.target,) for call in self.calls]
        return [(call.target, *row) for call in self.calls for row in call.options]

    def evaluate_max_rate(self, constants: ConstantEvaluator) -> float:
        """Return the highest rate in the instance, or 0 if none is defined."""
        names, max_rate = [variable.name for variable in self.variables], 0.0
        for values in self.list_bindings():
            with suppress(EvaluationError):
                rate = constants.evaluate(
                    self.rate.expression, dict(zip(names, values, strict=True))
                )
                max_rate = max(max_rate, rate or 0.0)
        return max_rate

    def build_probe(self) -> Expression:
        """Build the highest rate among the enabled calls, which is null if there is none."""
        rate = self.rate.expression
        tests = [guard.condition for guard in self.behavior.guards]
        tests.append(build_standard_call(">", rate, build_integer(0)))
        rates, rates_type = rate, CollectionType("Sequence", rate.type)
        columns = zip(*self.list_bindings(), strict=True)
        for variable, values in zip(self.variables, columns, strict=True):
            source = build_constant_sequence(dict.fromkeys(values), variable.type)
            if rates is rate:  # All variables are bound in the innermost loop.
                source = Loop("select", source, (variable,), build_and(tests), type=source.type)
            rates = Loop("collect", source, (variable,), rates, type=rates_type)
        return build_standard_call("->max", rates, type=rate.type)


def list_rate_events(spec: MdpSpec) -> list[RateEvent]:
    """List the events of `spec` that have a rate, one for each behavior."""
    events: dict[Behavior, RateEvent] = {}
    for stage, call in enumerate(spec.events):
        behavior, occurrence = call.behavior, call.behavior.occurrence
        if occurrence and occurrence.kind == "rate":
            event = events.setdefault(behavior, RateEvent(behavior, occurrence.value, stage))
            event.calls.append(call)
    return [event for event in events.values() if event.list_bindings()]


def report_rate_errors(
    max_rates: Mapping[RateEvent, float], tick: float, diagnostics: Diagnostics
) -> None:
    """Warn of each event that loses more than `MAX_RATE_ERROR` of its occurrences to `tick`."""
    # Subclasses share the mark of an inherited operation, which gets a single warning.
    reported = set()
    for event, rate in sorted(max_rates.items(), key=lambda item: -item[1]):
        tick_rate = -math.expm1(-rate * tick) / tick
        if rate and (error := 1 - tick_rate / rate) > MAX_RATE_ERROR:
            if (location := event.rate.location) in reported:
                continue
            reported.add(location)
            message = (
                f"`{event.behavior.operation}` fires at most once in a tick of {tick:g} s, so a "
                f"rate of {rate:.4g} per s becomes {tick_rate:.3g}, which is {error:.0%} too low"
            )
            hint = (
                f'@Task(tick="{_suggest_tick(max(max_rates.values())):g}") keeps every rate within '
                f"{MAX_RATE_ERROR:.0%}.\n"
                "Also rescale what counts ticks: `horizon`, `discount`, `step`, `probability`."
            )
            diagnostics.add_warning(location, message, hint)


def _suggest_tick(rate: float) -> float:
    """Return the longest tick of the form 1, 2 or 5 times a power of ten that suits `rate`."""
    # The error is less than half of rate * tick. The margin absorbs rounding in the quotient.
    limit = 2 * MAX_RATE_ERROR / min(rate, sys.float_info.max) * (1 + 1e-9)
    unit = 10.0 ** math.floor(math.log10(limit))
    return next((digit * unit for digit in (5, 2) if digit * unit <= limit), unit)
