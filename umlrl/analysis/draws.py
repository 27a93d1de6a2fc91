"""`@Draw`: an argument that is sampled from a distribution."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from umlrl.analysis.hash_keys import UNHASHED
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_arguments
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.text import Text
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType, Type
from umlrl.runtime.storage.errors import suggest_name


class Distribution(NamedTuple):
    """The signature of a distribution, and the kind of set that its outcomes form."""

    syntax: str
    support: Literal["finite", "countable", "continuous"]
    operand_types: tuple[Type, ...] = ()
    """Empty if they depend on the result type."""
    result_types: tuple[Type, ...] = (REAL,)


DISTRIBUTIONS = {
    "bernoulli": Distribution("bernoulli(p)", "finite", (REAL,), (BOOLEAN,)),
    "uniform": Distribution("uniform(lo, hi)", "finite", (), (INTEGER, REAL)),
    "choice": Distribution("choice(xs) or choice(xs, weights)", "finite"),
    "binomial": Distribution("binomial(n, p)", "finite", (INTEGER, REAL), (INTEGER, REAL)),
    "geometric": Distribution("geometric(p)", "countable", (REAL,), (INTEGER, REAL)),
    "poisson": Distribution("poisson(mean)", "countable", (REAL,), (INTEGER, REAL)),
    "normal": Distribution("normal(mean, sd)", "continuous", (REAL, REAL)),
    "exponential": Distribution("exponential(mean)", "continuous", (REAL,)),
    "triangular": Distribution("triangular(lo, mode, hi)", "continuous", (REAL, REAL, REAL)),
    "lognormal": Distribution("lognormal(mu, sigma)", "continuous", (REAL, REAL)),
    "weibull": Distribution("weibull(shape, scale)", "continuous", (REAL, REAL)),
    "gamma": Distribution("gamma(shape, scale)", "continuous", (REAL, REAL)),
}


@dataclass(eq=False)
class RandomArgument:
    """A parameter, and the distribution that its value is sampled from."""

    parameter: Variable
    distribution: str
    operands: tuple[Expression, ...]
    source: Text = field(metadata=UNHASHED)

    @property
    def is_continuous(self) -> bool:
        """Whether the distribution has a density, so that its outcomes cannot be enumerated."""
        is_real_interval = self.distribution == "uniform" and self.parameter.type is REAL
        return is_real_interval or DISTRIBUTIONS[self.distribution].support == "continuous"

    @property
    def is_unbounded(self) -> bool:
        """Whether the distribution has infinitely many outcomes."""
        return self.is_continuous or DISTRIBUTIONS[self.distribution].support == "countable"


def read_draw(
    parameter: Variable, text: Text, scope: NameScope, diagnostics: Diagnostics
) -> RandomArgument | None:
    """Parse and type-check the distribution `text`. On an error, report it and return None."""
    match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text.text, re.DOTALL)
    if not match or match[1] not in DISTRIBUTIONS:
        names = (name for name in DISTRIBUTIONS if _list_signatures(name, parameter.type))
        default_hint = f"Write one of {', '.join(DISTRIBUTIONS[name].syntax for name in names)}."
        hint = (match and suggest_name(match[1], DISTRIBUTIONS)) or default_hint
        diagnostics.add_error(text.location, f"`{text.text}` is not a distribution", hint)
        return None
    column = text.location.column and text.location.column + match.start(2)
    arguments = Text(match[2], replace(text.location, column=column))
    if (operands := check_arguments(arguments, scope, diagnostics)) is None:
        return None
    signatures = _list_signatures(match[1], parameter.type)
    if not any(_matches_signature(operands, types) for types in signatures):
        message = f"`{text.text}` can't draw `{parameter.name} : {parameter.type}`"
        diagnostics.add_error(text.location, message, _describe_signature(match[1], operands))
        return None
    return RandomArgument(parameter, match[1], tuple(operands), text)


def _list_signatures(name: str, result_type: Type) -> list[Sequence[Type]]:
    """List the operand types with which the distribution `name` yields values of `result_type`."""
    if name == "choice":
        options = CollectionType("Collection", result_type)
        return [[options], [options, CollectionType("Sequence", REAL)]]
    distribution = DISTRIBUTIONS[name]
    operand_types = distribution.operand_types or (result_type, result_type)
    return [operand_types] if result_type in distribution.result_types else []


def _describe_signature(name: str, operands: list[Expression]) -> str:
    """Return a hint with the syntax of `name`, and the type of `n` if that may be the mistake."""
    is_real_count = name == "binomial" and operands and operands[0].type is REAL
    return f"Its form is {DISTRIBUTIONS[name].syntax}{', with an Integer n' * bool(is_real_count)}."


def _matches_signature(operands: list[Expression], types: Sequence[Type]) -> bool:
    conforms = (operand.type.conforms_to(t) for operand, t in zip(operands, types, strict=True))
    return len(operands) == len(types) and all(conforms)
