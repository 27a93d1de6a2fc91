"""Split postconditions into clauses, each with its enclosing `let`s, loops and branches."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.lowering.exclusivity import are_exclusive
from umlrl.ir.lowering.expression_builders import (
    build_constant,
    build_read,
    build_standard_call,
    is_constant,
)
from umlrl.ir.lowering.variable_binding import (
    collect_free_names,
    compute_tree_key,
    substitute_variables,
)
from umlrl.ir.model.expressions import (
    AttributeRead,
    Expression,
    If,
    Let,
    Loop,
    Navigation,
    StandardCall,
    Variable,
)
from umlrl.ir.model.metamodel import Attribute, Class, Operation
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import BOOLEAN, CollectionType
from umlrl.runtime.storage.errors import suggest_name


@dataclass(frozen=True, eq=False)
class BranchScope:
    """The then or else branch of an `if` or `implies` whose condition is `expression`."""

    expression: Expression
    is_then_branch: bool


@dataclass(frozen=True, eq=False)
class LoopScope:
    """The body of a `forAll` that binds `variable` to each element of `expression`."""

    expression: Expression
    variable: Variable


@dataclass(frozen=True, eq=False)
class LetScope:
    """The body of a `let` that binds `variable` to `expression`."""

    expression: Expression
    variable: Variable


type BinderScope = LoopScope | LetScope
type ClauseScope = BranchScope | BinderScope
type ClauseContext = tuple[ClauseScope, ...]
"""The scopes that enclose a clause, outermost first."""


@dataclass(frozen=True, eq=False)
class PostconditionClause:
    """A part of a postcondition that is not split further."""

    context: ClauseContext
    condition: Expression
    origin: str
    """The qualified name of the postcondition."""
    label: str = ""

    @property
    def reason(self) -> str:
        """The rejection message for a call that violates this clause."""
        return f"postcondition {self.origin} is false"


def drop_unused_lets(context: ClauseContext, *expressions: Expression) -> ClauseContext:
    """Return `context` without the `let`s that neither it nor `expressions` use."""
    names = {name for expression in expressions for name in collect_free_names(expression)}
    scopes: list[ClauseScope] = []
    for scope in reversed(context):
        if not isinstance(scope, LetScope) or scope.variable.name in names:
            scopes.append(scope)
            names |= collect_free_names(scope.expression)
    return tuple(reversed(scopes))


def collect_binders(context: ClauseContext, *expressions: Expression) -> ClauseContext:
    """Return the `let`s and loops of `context` that bind the variables of `expressions`."""
    names = {name for expression in expressions for name in collect_free_names(expression)}
    binders: list[ClauseScope] = []
    for scope in reversed(context):
        if not isinstance(scope, BranchScope) and scope.variable.name in names:
            binders.append(scope)
            if isinstance(scope, LetScope):
                names |= collect_free_names(scope.expression)
    return tuple(reversed(binders))


def collect_loop_names(context: ClauseContext, *expressions: Expression) -> set[str]:
    """Return the names of the loop variables of `context` on which `expressions` depend."""
    if LoopScope not in map(type, context):
        return set()
    binders = collect_binders(context, *expressions)
    return {scope.variable.name for scope in binders if isinstance(scope, LoopScope)}


def is_subcontext(inner: ClauseContext, outer: ClauseContext) -> bool:
    """Return whether `outer` is entered whenever `inner` is."""
    return all(scope in inner for scope in outer if not isinstance(scope, LetScope))


def are_disjoint(one: ClauseContext, other: ClauseContext, owner: Expression | None = None) -> bool:
    """Return whether the contexts are never both entered, or never for the same `owner` object."""
    fixed_names = {owner.name} if isinstance(owner, Variable) else set()
    shared = set(one).intersection(other)
    branches = (
        [scope for scope in context if scope not in shared and isinstance(scope, BranchScope)]
        for context in (one, other)
    )
    return any(
        _are_opposite(left, right)
        and collect_loop_names(one, left.expression) <= fixed_names
        and collect_loop_names(other, right.expression) <= fixed_names
        for left, right in product(*branches)
    )


def _are_opposite(one: BranchScope, other: BranchScope) -> bool:
    if one.expression is other.expression:
        return one.is_then_branch != other.is_then_branch
    are_both_true = one.is_then_branch and other.is_then_branch
    return are_both_true and are_exclusive(one.expression, other.expression)


class PostconditionReader:
    """Reads the clauses of one operation. Equal scopes are interned, so they compare by `is`."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self._root_types = {parameter.name: parameter.type for parameter in operation.parameters}
        self._root_types.setdefault("self", operation.owner)
        self._used_names = {"result", *self._root_types}
        self._bindings: dict[Hashable, BinderScope] = {}
        self._branches: dict[Hashable, tuple[BranchScope, BranchScope]] = {}

    def read_clauses(self) -> Iterator[PostconditionClause]:
        """Yield the clauses of all postconditions, in source order."""
        for post in self.operation.postconditions:
            origin, label = (
                f"{self.operation}::{post.name}",
                self.operation.get_condition_label(post),
            )
            for context, condition in self._split_tree(post.condition.expression, (), {}):
                yield PostconditionClause(context, condition, origin, label)

    def _split_tree(
        self, node: Expression, context: ClauseContext, names: Mapping[str, Expression]
    ) -> Iterator[tuple[ClauseContext, Expression]]:
        """Yield the clauses of `node`. `names` maps bound variables to their interned copies."""
        match node:
            case StandardCall("and", operands):
                for operand in operands:
                    yield from self._split_tree(operand, context, names)
            case StandardCall("implies", (condition, then)):
                then_scope, _ = self._intern_branches(substitute_variables(condition, names))
                yield from self._split_tree(then, (*context, then_scope), names)
            case If(condition, then, otherwise):
                then_scope, else_scope = self._intern_branches(
                    substitute_variables(condition, names)
                )
                yield from self._split_tree(then, (*context, then_scope), names)
                yield from self._split_tree(otherwise, (*context, else_scope), names)
            case Let(variable, value, body):
                value = substitute_variables(value, names)
                scope = self._intern_binder(LetScope, value, variable, context)
                context, names = (*context, scope), {**names, variable.name: scope.variable}
                yield from self._split_tree(body, context, names)
            case Loop("forAll", source, variables, body):
                source = substitute_variables(source, names)
                if optional_source := _find_optional_source(source):
                    is_undefined = build_standard_call("oclIsUndefined", optional_source)
                    yield context, build_standard_call("not", is_undefined)
                for variable in variables:
                    scope = self._intern_binder(LoopScope, source, variable, context)
                    context, names = (*context, scope), {**names, variable.name: scope.variable}
                yield from self._split_tree(body, context, names)
            case _ if not is_constant(node, True):
                yield context, substitute_variables(node, names)

    def _intern_branches(self, condition: Expression) -> tuple[BranchScope, BranchScope]:
        scopes = (BranchScope(condition, True), BranchScope(condition, False))
        return self._branches.setdefault(compute_tree_key(condition), scopes)

    def _intern_binder(
        self, kind: type[BinderScope], value: Expression, variable: Variable, context: ClauseContext
    ) -> BinderScope:
        key: tuple[object, ...] = (kind, compute_tree_key(value), variable.type)
        while self._bindings.get(key) in context:
            key = (key, "nested")
        if key not in self._bindings:
            name = make_unique_name(variable.name.lstrip("$") or "each", self._used_names)
            self._used_names.add(name)
            self._bindings[key] = kind(value, replace(variable, name=name))
        return self._bindings[key]

    def read_modified_attributes(
        self, diagnostics: Diagnostics
    ) -> Iterator[tuple[ClauseContext, AttributeRead]]:
        """Yield the attributes that `@Modifies` lists, as paths from `self` or a parameter."""
        mark = self.operation.marks.get("Modifies")
        if mark and (names := mark.values.get("names")):
            for path in re.findall(r"[^\s,;]+", names.text):
                yield from self._resolve_path(path.split("."), names, diagnostics)

    def _resolve_path(
        self, path: list[str], text: Text, diagnostics: Diagnostics
    ) -> Iterator[tuple[ClauseContext, AttributeRead]]:
        location = text.location
        root = path.pop(0) if len(path) > 1 and path[0] in self._root_types else "self"
        source: Expression = Variable(root, type=self._root_types[root], location=location)
        context: ClauseContext = ()
        for position, name in enumerate(path, 1):
            if isinstance(source.type, CollectionType):
                element = Variable(
                    path[position - 2][0], type=source.type.element, location=location
                )
                loop = self._intern_binder(LoopScope, source, element, context)
                context, source = (*context, loop), loop.variable
            feature_read = _resolve_feature(
                source, name, position == len(path), location, diagnostics
            )
            if feature_read is None:
                return
            source = feature_read
        assert isinstance(source, AttributeRead)
        yield context, source


def _resolve_feature(
    source: Expression, name: str, is_last: bool, location: SourceLocation, diagnostics: Diagnostics
) -> Expression | None:
    cls = source.type
    attributes: dict[str, Attribute] = cls.get_all_attributes() if isinstance(cls, Class) else {}
    roles = cls.get_all_roles() if isinstance(cls, Class) else {}
    if name in attributes and not (is_last and attributes[name].derivation):
        return build_read(source, attributes[name])
    if name in roles and not is_last and len(roles[name].association.ends) == 2:
        far = roles[name]
        result_type = far.get_navigation_type(far.opposite)
        return Navigation(source, far.opposite, far, type=result_type, location=location)
    if name in roles or name in attributes:
        hint = "Only stored attributes are sampled. Set a role with `=`, `includes` or `excludes`."
        diagnostics.add_error(location, f"@Modifies can't sample `{name}`", hint)
    else:
        hint = suggest_name(name, attributes if is_last else [*attributes, *roles])
        diagnostics.add_error(
            location, f"@Modifies names `{name}`, which `{cls}` does not have", hint
        )
    return None


def _find_optional_source(collection: Expression) -> Expression | None:
    """Return the object from which `collection` is navigated, if that object may be undefined."""
    while isinstance(collection, Loop):
        collection = collection.source
    match collection:
        case Navigation(source=Navigation(far=far) as source) if far and not far.multiplicity.lower:
            return source
    return None


def strip_negations(condition: Expression) -> tuple[Expression, Expression]:
    """Return `condition` without leading `not`s, and the literal that this operand must equal."""
    value = True
    while isinstance(condition, StandardCall) and condition.name == "not":
        condition, value = condition.operands[0], not value
    return condition, build_constant(value, BOOLEAN, condition.location)
