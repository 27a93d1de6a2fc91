"""Intrinsic expressions whose values come from outside the model, and so are never folded."""

from dataclasses import dataclass

from umlrl.ir.model.metamodel import Attribute, Class
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import REAL

EXTERNAL_FEATURE = Attribute("external", Class(""), REAL)
"""The pseudo-feature that all of these expressions read."""


@dataclass(frozen=True, eq=False)
class Prediction(Expression):
    """The Real that a trained estimate returns. Undefined before training, or if an input is."""

    number: int
    """The index of the estimate."""
    inputs: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Allotment(Expression):
    """The members that a heuristic assigns to each of `bids`; see `runtime.core.heuristics`."""

    heuristic: str
    bids: Expression
