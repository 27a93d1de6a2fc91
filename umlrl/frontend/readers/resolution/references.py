"""Resolve the paths in a foreign text, such as `timer.preset()`, against the model."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lark import Token

from umlrl.frontend.readers.files import MARKS_SUFFIX
from umlrl.frontend.readers.imported_model import ImportedModel, abbreviate_text
from umlrl.frontend.readers.notations.c_like import (
    NULL_KEYWORDS,
    SELF_KEYWORDS,
    ForeignTree,
    list_subtrees,
)
from umlrl.frontend.readers.resolution.spelling import find_misspelling
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class, Enumeration, Operation
from umlrl.ir.model.types import Type

type PathMember = Element | Type
type MembersByName = Mapping[str, PathMember]


@dataclass(frozen=True)
class PathReference:
    """What a path denotes."""

    name: str
    """The name of the attribute that replaces the path if the model does not define it."""
    member: PathMember | None = None
    """The element that its last name denotes, if all of its names are declared."""
    misspelling: tuple[str, str] | None = None
    """An undeclared name in the path, and the declared name that it probably means."""


class PathResolver:
    """Looks up paths in `scope`. With `ignore_case`, it corrects their case in the syntax tree."""

    def __init__(self, scope: NameScope, ignore_case: bool) -> None:
        assert isinstance(scope.model, ImportedModel) and scope.context and scope.symbols
        self._model, self._cls, self._variables = scope.model, scope.context, scope.variables
        self._symbols, self._ignore_case = scope.symbols, ignore_case

    def resolve_path(self, path: ForeignTree, source: str, is_call: bool = False) -> PathReference:
        """Resolve the `path` node of `source`. With `is_call`, it is a whole call statement."""
        text = source[path.meta.start_pos : path.meta.end_pos]
        name = self.get_attribute_name(text)
        attribute = self._cls.get_all_attributes().get(name)
        operation = self._cls.get_all_operations().get(name) if text.endswith(")") else None
        if attribute and not (is_call or (operation and operation.body) or text in self._variables):
            return PathReference(name, attribute)
        member: PathMember | None = None
        segments = list(_iter_segments(path, is_call))
        for depth, (node, index, is_called) in enumerate(segments):
            token, owner = node.children[index], get_member_type(member)
            assert isinstance(token, Token)
            if depth and not isinstance(owner, Class | Enumeration):
                # A standard operation, such as `size()`, is left to the type checker.
                return PathReference(name, owner if self.is_known_type(owner) else None)
            candidates = own_members = self._get_members(owner, is_called)
            key = self._find_key(token.value, candidates)
            if key is None and depth == 0 and not is_called:
                candidates = self._get_global_names(is_qualifier=len(segments) > 1)
                key = self._find_key(token.value, candidates)
            if key is None:
                declared = (key for key in own_members if _is_declared_by_modeler(own_members[key]))
                return PathReference(name, None, find_misspelling(token.value, declared))
            node.children[index], member = token.update(value=key), candidates[key]
        return PathReference(name, member)

    def get_attribute_name(self, text: str) -> str:
        """Return the attribute name for a path or predicate, without `self.` and empty `()`."""
        name = re.sub(r"\A(?:this|THIS|self)\.", "", text.replace("->", ".").strip())
        name = abbreviate_text(re.sub(r"\s*\(\s*\)$", "", name))
        # A state machine's variable has the machine's name.
        return f"{name} value" if name in map(str, self._cls.get_all_machines()) else name

    def is_known_type(self, type_: Type | None) -> bool:
        """Return whether `type_` is a type with known values."""
        return type_ is not None and not self._model.is_unknown_type(type_)

    def _get_members(self, owner: Type | None, is_called: bool) -> MembersByName:
        if isinstance(owner, Enumeration):
            return {literal.name: literal for literal in owner.literals}
        features = self._symbols.get_features(owner if isinstance(owner, Class) else self._cls)
        if is_called:
            return features.operations
        variables = self._variables if owner is None else {}
        return {**features.roles, **features.attributes, **variables}

    def _get_global_names(self, is_qualifier: bool) -> MembersByName:
        if is_qualifier:
            return {**self._symbols.types, **dict.fromkeys(SELF_KEYWORDS, self._cls)}
        literals = {name: matches[0] for name, matches in self._symbols.literals.items()}
        return {**literals, **dict.fromkeys((*SELF_KEYWORDS, *NULL_KEYWORDS), self._cls)}

    def _find_key(self, name: str, members: MembersByName) -> str | None:
        if name in members:
            return name
        keys = members if self._ignore_case else ()
        return next((key for key in keys if key.lower() == name.lower()), None)


def get_member_type(member: PathMember | None) -> Type | None:
    """Return the type of the value that `member` denotes, or `member` itself if it is a type."""
    match member:
        case Attribute():
            return member.type
        case AssociationEnd():
            return member.get_navigation_type(member.other_ends[0])
        case Operation():
            return member.result
    return member if isinstance(member, Type) else getattr(member, "enumeration", None)


def _is_declared_by_modeler(member: PathMember) -> bool:
    """Exclude what the marks file adds, or confirming an input could make a text an error."""
    if not isinstance(member, Element):
        return True
    is_assumed_output = member.name.endswith(")")
    is_generated = getattr(member, "implicit", False) or is_assumed_output
    return not (is_generated or member.location.file.endswith(MARKS_SUFFIX))


def _iter_segments(path: ForeignTree, is_call: bool) -> Iterator[tuple[ForeignTree, int, bool]]:
    """Yield each name of `path` as its `member` node, its index there, and whether it is called."""
    for node in list_subtrees(path):
        name_count = sum(isinstance(child, Token) for child in node.children)
        is_called = name_count < len(node.children) or (is_call and node is path.children[-1])
        for index in range(name_count):
            yield node, index, is_called and index == name_count - 1
