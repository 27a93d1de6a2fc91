"""Define the OCL and SOIL texts of a model. Readers create them; the type checker adds trees."""

from dataclasses import dataclass, field

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.model.trees import Expression, Statement


@dataclass(eq=False)
class Text:
    """Hold source text and its location."""

    text: str
    location: SourceLocation = UNKNOWN_LOCATION
    """The location of the first character."""
    syntax: object = field(default=None, repr=False)
    """The parse tree, if the reader has already parsed the text as part of its file."""


@dataclass(eq=False)
class Ocl(Text):
    """Hold an OCL expression and, once it is type-checked, its typed tree."""

    tree: Expression | None = field(default=None, repr=False)

    @property
    def expression(self) -> Expression:
        """The typed tree, which every text has in a model that was read without errors."""
        assert self.tree is not None, f"not type-checked: {self.text}"
        return self.tree


@dataclass(eq=False)
class Soil(Text):
    """Hold SOIL statements and, once they are type-checked, their typed tree."""

    tree: Statement | None = field(default=None, repr=False)

    @property
    def statement(self) -> Statement:
        """The typed tree, which every text has in a model that was read without errors."""
        assert self.tree is not None, f"not type-checked: {self.text}"
        return self.tree
