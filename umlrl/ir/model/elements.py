"""Define the base class of named model elements, and the marks that annotate them."""

from dataclasses import KW_ONLY, dataclass, field

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.model.text import Ocl, Text


@dataclass(eq=False)
class Mark:
    """Hold an annotation or stereotype with its unparsed values, including other tools' marks."""

    name: str
    values: dict[str, Text] = field(default_factory=dict)
    location: SourceLocation = UNKNOWN_LOCATION
    key_locations: dict[str, SourceLocation] = field(default_factory=dict)
    """The location of each key, if the input format locates keys separately from values."""
    is_foreign: bool = False
    """Whether it is a stereotype of another profile, which umlrl is not expected to know."""


@dataclass(eq=False, repr=False)
class Element:
    """Represent a named part of a model. Elements compare by identity."""

    name: str
    _: KW_ONLY
    location: SourceLocation = UNKNOWN_LOCATION
    marks: dict[str, Mark] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


@dataclass(eq=False, repr=False)
class Constraint(Element):
    """Represent a precondition or a postcondition."""

    condition: Ocl
    anonymous: bool = False
    """Whether the model gives it no name, so that it is numbered as in USE: `pre1`, `post2`."""
