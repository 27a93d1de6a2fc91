"""`--reach` and `--avoid`: goals and failures that are added to a model without editing it."""

import re
from collections.abc import Iterable, Sequence

from umlrl.analysis.task import set_default_failure
from umlrl.frontend.syntax.lexer import quote_string
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostic, Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.lowering.variable_binding import collect_free_names, substitute_variables
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.expressions import Constant, Expression
from umlrl.ir.model.metamodel import Class, Invariant, Operation
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.types import BOOLEAN
from umlrl.runtime.storage.errors import format_names, suggest_name


def add_goals(
    graph: ObjectGraph, reach: Sequence[str], avoid: Sequence[str], diagnostics: Diagnostics
) -> None:
    """Add a `@Goal` invariant for each of `reach`, and a `@Failure` query for each of `avoid`."""
    for text in reach:
        with diagnostics.catch_errors():
            cls, condition = _ConditionResolver(graph, "--reach").resolve_condition(text)
            name = _make_name("Reach", text, cls.invariants)
            cls.invariants.append(Invariant(name, cls, condition, marks={"Goal": Mark("Goal")}))
    for text in avoid:
        with diagnostics.catch_errors():
            cls, condition = _ConditionResolver(graph, "--avoid").resolve_condition(text)
            name = _make_name("avoid", text, graph.model.iter_features())
            query = Operation(name, cls, result=BOOLEAN, is_query=True, body=condition)
            query.marks["Failure"] = Mark("Failure")
            cls.operations.append(query)
    if avoid:
        set_default_failure(graph.model)


def _make_name(prefix: str, text: str, siblings: Iterable[Element]) -> str:
    name = prefix + text[0].upper() + text[1:] if text.isidentifier() else prefix
    return make_unique_name(name, {sibling.name for sibling in siblings})


class _ConditionResolver:
    """Type-checks a state's name, or OCL over objects' names or the features of one class."""

    def __init__(self, graph: ObjectGraph, option: str) -> None:
        self._model, self._location = graph.model, SourceLocation(option)
        self._symbols = SymbolTable(graph.model)
        self._objects = {obj.name: obj for obj in graph.objects}
        self._classes = {cls: None for obj in graph.objects for cls in obj.cls.get_linearization()}
        vertices = (
            vertex for machine in graph.model.machines for vertex in machine.iter_vertices()
        )
        self._state_names = dict.fromkeys(vertex.name for vertex in vertices if vertex.is_state)

    def resolve_condition(self, text: str) -> tuple[Class, Ocl]:
        """Return the context class and the condition for `text`, or raise InvalidModel."""
        objects = list(self._objects.values())
        if not objects:
            message = f"`{text}` cannot hold: the instance has no objects"
            raise InvalidModel.from_message(self._location, message)
        ocl = self._get_state_test(text.strip()) or text
        tree, errors = self._check_condition(ocl, None)
        if tree is not None:
            return (self._get_named_objects(tree) or objects)[0].cls, self._bind_objects(ocl, tree)
        results = {cls: self._check_condition(ocl, cls) for cls in self._classes}
        trees = {cls: tree for cls, (tree, _) in results.items() if tree is not None}
        owners = [cls for cls in trees if trees.keys().isdisjoint(cls.get_linearization()[:-1])]
        if len(owners) == 1:
            return owners[0], self._bind_objects(ocl, trees[owners[0]])
        if owners:
            example = next(obj.name for obj in objects if obj.cls.conforms_to(owners[0]))
            message = f"`{text}` fits several classes: {format_names([cls.name for cls in owners])}"
            hint = f"Name an object, as in `{example}.{text}`."
            raise InvalidModel.from_message(self._location, message, hint)
        raise self._build_error(text, [*(errors for _, errors in results.values()), errors])

    def _get_state_test(self, text: str) -> str | None:
        """Return OCL for `State`, `Outer::State` or `object.State`, if `text` names a state."""
        path = [text] if text in self._state_names else re.split(r"::|\.", text)
        if path[-1] not in self._state_names or not all(map(self._is_name, path)):
            return None
        source = quote_name(path.pop(0)) if len(path) > 1 and path[0] in self._objects else "self"
        return f"{source}.oclIsInState({'::'.join(map(quote_name, path))})"

    def _is_name(self, text: str) -> bool:
        return text in self._state_names or re.fullmatch(r"\w[\w ]*", text) is not None

    def _check_condition(
        self, ocl: str, cls: Class | None
    ) -> tuple[Expression | None, list[Diagnostic]]:
        features = self._symbols.get_features(cls).list_names() if cls else ()
        variables = {name: obj.cls for name, obj in self._objects.items() if name not in features}
        scope = NameScope(self._model, cls, variables, symbols=self._symbols)
        diagnostics = Diagnostics()
        tree = check_expression(Text(ocl, self._location), scope, diagnostics, BOOLEAN)
        return None if diagnostics.errors else tree, diagnostics.errors

    def _get_named_objects(self, tree: Expression) -> list[Object]:
        return [obj for name, obj in self._objects.items() if name in collect_free_names(tree)]

    def _bind_objects(self, ocl: str, tree: Expression) -> Ocl:
        """Replace objects' names by constants, and define them in the text that exports quote."""
        objects = self._get_named_objects(tree)
        bindings = [
            f"let {quote_name(obj.name)} = "
            f"{quote_name(obj.cls.name)}.byUseId({quote_string(obj.name)}) in"
            for obj in objects
        ]
        constants = {obj.name: Constant(obj, type=obj.cls) for obj in objects}
        tree = substitute_variables(tree, constants)
        return Ocl(" ".join([*bindings, ocl]), self._location, tree=tree)

    def _build_error(self, text: str, attempts: list[list[Diagnostic]]) -> InvalidModel:
        """Build an error from the attempt that got farthest into `text`.

        At equal columns, an ambiguous name ("several ...") is preferred to an unknown one.
        """
        farthest = max(
            (errors[0] for errors in attempts),
            key=lambda error: (error.location.column, "several" in error.message),
        )
        hint = suggest_name(text, self._state_names) or farthest.hint
        if not hint and self._state_names:
            hint = f"The states are {format_names(list(self._state_names), 20)}."
        message = f"`{text}` is neither a state nor a condition: {farthest.message}"
        return InvalidModel.from_message(self._location, message, hint)
