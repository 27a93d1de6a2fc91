"""Resolve names and report errors in the syntax tree of a USE or Complete OCL file."""

from dataclasses import dataclass

from umlrl.frontend.readers.notations.annotations import read_annotations
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Class, Parameter
from umlrl.ir.model.types import Type


@dataclass(frozen=True)
class ParsedFile:
    """The source text of one file, with the symbols that its names resolve to."""

    source: SourceText
    symbols: SymbolTable
    diagnostics: Diagnostics

    def report_error(self, node: SyntaxNode, message: str, hint: str = "") -> None:
        """Add an error at `node`."""
        self.diagnostics.add_error(self.source.get_location(node), message, hint)

    def resolve_type(self, node: SyntaxNode) -> Type:
        """Return the type that `node` names, or an `UnresolvedType` after reporting an error."""
        return self.symbols.resolve_type(node, self.source, self.diagnostics)

    def resolve_class(self, node: SyntaxNode) -> Class:
        """Return the class that `node` names, or an `UnresolvedType` after reporting an error."""
        return self.symbols.resolve_class(node, self.source, self.diagnostics)

    def resolve_parameters(self, node: SyntaxNode) -> list[Parameter]:
        """Return the parameters that the list `node` declares."""
        return self.symbols.resolve_parameters(node, self.source, self.diagnostics)

    def annotate_element(self, element: Element, name: SyntaxNode, annotations: SyntaxNode) -> None:
        """Set the location of `element` from `name`, and its marks from `annotations`."""
        element.location = self.source.get_location(name)
        element.marks = read_annotations(annotations, self.source)
