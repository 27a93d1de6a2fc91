"""Look up marks, and parse their values as keywords or OCL."""

from collections.abc import Sequence

from umlrl.analysis.traversal import iter_attributes, iter_declarations, iter_operations
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.metamodel import Attribute, Class, Model, Operation
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import Type
from umlrl.runtime.storage.errors import suggest_name


def get_mark_values(element: Element, name: str) -> dict[str, Text]:
    """Return the values of the mark `name` of `element`, which are empty if it has no such mark."""
    return element.marks[name].values if name in element.marks else {}


def read_keyword(mark: Mark, key: str, keywords: Sequence[str]) -> str | None:
    """Return the value of `key`, if any. Raise InvalidModel unless it is one of `keywords`."""
    if (text := mark.values.get(key)) is None:
        return None
    if (keyword := text.text.strip()) not in keywords:
        hint = suggest_name(keyword, keywords) or f"Write one of {', '.join(keywords)}."
        raise InvalidModel.from_message(text.location, f"`{key}` can't be `{keyword}`", hint)
    return keyword


def read_flag(mark: Mark, key: str) -> bool:
    """Return the Boolean value of `key`, which is false by default."""
    return read_keyword(mark, key, ("true", "false")) == "true"


def read_ocl(
    text: Text, scope: NameScope, expected: Type | None, diagnostics: Diagnostics
) -> Ocl | None:
    """Parse and type-check `text`. On an error, report it and return None."""
    tree = check_expression(text, scope, diagnostics, expected)
    return None if tree is None else Ocl(text.text, text.location, tree=tree)


def read_expression(
    mark: Mark, key: str, scope: NameScope, expected: Type | None, diagnostics: Diagnostics
) -> Expression | None:
    """Parse and type-check the value of `key`. Return None if it is absent or has an error."""
    text = mark.values.get(key)
    return check_expression(text, scope, diagnostics, expected) if text else None


def get_inherited_marks(cls: Class, name: str) -> dict[str, Mark]:
    """Return the marks of the operation `name`. An override inherits those it does not repeat."""
    declarations = iter_declarations(cls, name)
    return {key: mark for operation in declarations for key, mark in operation.marks.items()}


def has_pool_mark(cls: Class) -> bool:
    """Return whether `cls` or a superclass is marked `@Pool`."""
    return any("Pool" in owner.marks for owner in cls.get_linearization())


def has_goal(model: Model) -> bool:
    """Return whether `model` has a `@Goal` invariant."""
    return any("Goal" in feature.marks for feature in model.iter_features())


def has_input_or_output(model: Model) -> bool:
    """Return whether `model` has an `@Input` attribute or an `@Output` operation."""
    return any(feature.marks.keys() & {"Input", "Output"} for feature in model.iter_features())


def list_parameters(model: Model) -> list[Attribute]:
    """List the attributes that are marked `@Parameter`."""
    return [attribute for attribute in iter_attributes(model) if "Parameter" in attribute.marks]


def list_marked_queries(model: Model, mark: str) -> list[Operation]:
    """List the queries with `mark`, without their overrides, which dynamic dispatch reaches."""
    marked = [operation for operation in iter_operations(model) if mark in operation.marks]
    declared = {(operation.owner, operation.name) for operation in marked}
    return [
        query
        for query in marked
        if query.is_query
        and not any((cls, query.name) in declared for cls in query.owner.get_linearization()[:-1])
    ]
