"""Look up a model's elements by name, and resolve type expressions."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from umlrl.frontend.syntax.tree import SourceText, SyntaxNode, get_last_name
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model import types
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    Enumeration,
    EnumLiteral,
    Model,
    Operation,
    Parameter,
)
from umlrl.ir.model.naming import get_default_role
from umlrl.ir.model.types import CollectionType, TupleType, Type
from umlrl.runtime.storage.errors import suggest_name

_MAX_CANDIDATE_COUNT = 100_000
_PRIMITIVE_TYPES = {
    value.name: value for value in vars(types).values() if isinstance(value, types.PrimitiveType)
} | {"OclInvalid": types.VOID}
_TYPE_NAME_REPLACEMENTS = {
    **dict.fromkeys(("int", "long"), "Integer"),
    **dict.fromkeys(("float", "double"), "Real"),
    "bool": "Boolean",
    "str": "String",
}


class UnresolvedType(Class):
    """Replace a type whose name was reported as unknown, to suppress follow-up errors."""


@dataclass(frozen=True)
class ClassFeatures:
    """Index the own and inherited members of a class by name."""

    attributes: dict[str, Attribute]
    operations: dict[str, Operation]
    roles: dict[str, AssociationEnd]
    link_classes: dict[str, Association]
    """The association classes in which the class participates."""
    link_ends: dict[str, AssociationEnd]
    """The ends of a link object."""

    def has_property(self, name: str) -> bool:
        """Return whether `name` is a member other than an operation."""
        return any(name in table for table in self._get_property_tables())

    def list_names(self) -> list[str]:
        """Return the names of all members."""
        return [name for table in (*self._get_property_tables(), self.operations) for name in table]

    def _get_property_tables(self) -> tuple[Iterable[str], ...]:
        return self.attributes, self.roles, self.link_classes, self.link_ends


class SymbolTable:
    """Index a model by name. Adding an element to the model invalidates the index."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._features: dict[Class, ClassFeatures] = {}
        self._candidate_count = 0

    def limit_candidates[T](self, candidates: Collection[T]) -> Collection[T]:
        """Return `candidates` for a spelling hint, or none once a total budget is used up.

        Without the budget, a model with many errors would take quadratic time.
        """
        self._candidate_count += len(candidates)
        return candidates if self._candidate_count <= _MAX_CANDIDATE_COUNT else ()

    def suggest_name(self, name: str, candidates: Collection[str]) -> str:
        """Return a spelling hint for `name`, within the budget of `limit_candidates`."""
        return suggest_name(name, self.limit_candidates(candidates))

    @cached_property
    def types(self) -> dict[str, Type]:
        """The types by name. Primitive types take precedence, and then the first declared."""
        declared: list[Enumeration | Class] = [*self.model.enumerations, *self.model.classifiers]
        return {**{type_.name: type_ for type_ in reversed(declared)}, **_PRIMITIVE_TYPES}

    @cached_property
    def associations(self) -> dict[str, Association]:
        """The associations by name. The first declared takes precedence."""
        return {association.name: association for association in reversed(self.model.associations)}

    @cached_property
    def literals(self) -> dict[str, list[EnumLiteral]]:
        """The literals of all enumerations, grouped by name."""
        literals: dict[str, list[EnumLiteral]] = {}
        for enumeration in self.model.enumerations:
            for literal in enumeration.literals:
                literals.setdefault(literal.name, []).append(literal)
        return literals

    def get_features(self, cls: Class) -> ClassFeatures:
        """Return the cached member index of `cls`."""
        if cls not in self._features:
            ancestors, roles = cls.get_linearization(), cls.get_all_roles()
            links = [end.association for base in ancestors for end in base.roles]
            links += [link for base in ancestors for link in self._specialized_links.get(base, ())]
            named_links = [(link.link_class.name, link) for link in links if link.link_class]
            own_links = [base.association for base in ancestors if base.association]
            self._features[cls] = ClassFeatures(
                cls.get_all_attributes(),
                cls.get_all_operations(),
                _index_roles_by_class_name(roles.values()) | roles,
                {key: link for name, link in named_links for key in (name, get_default_role(name))},
                {end.name: end for link in own_links for end in link.ends},
            )
        return self._features[cls]

    @cached_property
    def _specialized_links(self) -> dict[Class, list[Association]]:
        """The association classes that inherit their ends, and so add no roles, by participant."""
        associations: dict[Class, list[Association]] = {}
        for association in self.model.associations:
            if association.link_class and association.link_class.parents:
                for end in association.ends:
                    associations.setdefault(end.participant, []).append(association)
        return associations

    def resolve_type(
        self, syntax: SyntaxNode, source: SourceText, diagnostics: Diagnostics
    ) -> Type:
        """Return the type that `syntax` denotes, or report an error and return `UnresolvedType`."""
        if syntax.kind == "collection_type":
            kind, element_syntax = syntax.children
            element = self.resolve_type(element_syntax, source, diagnostics)
            is_unresolved = isinstance(element, UnresolvedType)
            return element if is_unresolved else CollectionType(kind.value, element)
        if syntax.kind == "tuple_type":
            parts = self.resolve_parameters(syntax, source, diagnostics)
            unresolved = (part.type for part in parts if isinstance(part.type, UnresolvedType))
            return next(unresolved, TupleType(tuple((part.name, part.type) for part in parts)))
        token = get_last_name(syntax)
        if resolved := look_up_name(self.types, token.value):
            return resolved
        spelling = _TYPE_NAME_REPLACEMENTS.get(token.value.lower(), token.value)
        hint = self.suggest_name(spelling, self.types)
        if token.value in types.COLLECTION_KINDS:
            hint = f"Name the type of its elements, as in `{token.value}(Integer)`."
        diagnostics.add_error(source.get_location(token), f"there is no type `{token.value}`", hint)
        return UnresolvedType(token.value)

    def resolve_class(
        self, syntax: SyntaxNode, source: SourceText, diagnostics: Diagnostics
    ) -> Class:
        """Return the class that `syntax` denotes, or report an error and return a placeholder."""
        resolved = self.resolve_type(syntax, source, diagnostics)
        if isinstance(resolved, Class):
            return resolved
        diagnostics.add_error(source.get_location(syntax), f"`{resolved}` is not a class")
        return UnresolvedType(str(resolved))

    def resolve_parameters(
        self, syntax: SyntaxNode, source: SourceText, diagnostics: Diagnostics
    ) -> list[Parameter]:
        """Return the parameters that `syntax` declares, and report duplicate names."""
        parameters: dict[str, Parameter] = {}
        for name, type_syntax in (child.children for child in syntax.children):
            location = source.get_location(name)
            if name.value in parameters:
                diagnostics.add_error(location, f"`{name.value}` is listed twice")
            declared = self.resolve_type(type_syntax, source, diagnostics)
            parameters[name.value] = Parameter(name.value, declared, location=location)
        return list(parameters.values())


def _index_roles_by_class_name(roles: Iterable[AssociationEnd]) -> dict[str, AssociationEnd]:
    """Index the roles with default names by their capitalized class names, as OCL 2.4 allows."""
    default_roles = (end for end in roles if end.name == get_default_role(end.participant.name))
    return {end.participant.name: end for end in default_roles}


def look_up_name[T](table: dict[str, T], name: str) -> T | None:
    """Look up `name` with and then without its model prefix `m#`, which imports may omit."""
    return table.get(name) or table.get(name.rpartition("#")[2])
