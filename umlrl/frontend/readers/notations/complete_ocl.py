"""Apply the contexts and clauses of Complete OCL, from a document or from a USE file."""

from dataclasses import replace

from umlrl.frontend.readers.notations.annotations import read_annotations
from umlrl.frontend.readers.notations.parsed_file import ParsedFile
from umlrl.frontend.syntax.parser import parse_source
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode, get_last_name
from umlrl.frontend.typecheck.symbols import SymbolTable, UnresolvedType
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class, Invariant, Model, Operation
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import Type
from umlrl.runtime.storage.errors import suggest_name

_CLAUSE_KINDS = ("invariant", "condition", "rule", "definition")
_NEEDS_OPERATION = "this needs an operation as its context", "Write `context C::operation(...)`."

type ContextElement = Class | Operation | Attribute | AssociationEnd


def apply_complete_ocl(model: Model, text: Text, diagnostics: Diagnostics) -> None:
    """Add the clauses of the Complete OCL document `text` to `model`, without type-checking."""
    source = SourceText(text.text, text.location)
    if document := parse_source(source, "ocl_file", diagnostics):
        file = ParsedFile(source, SymbolTable(model), diagnostics)
        with raise_recursion_limit():
            ClauseReader(file).add_clauses(document.children)


class _ClauseError(Exception):
    """A context or a clause cannot be applied. The arguments are a message and a hint."""


class ClauseReader:
    """Adds the clauses of one file to the model elements that their contexts name."""

    def __init__(self, file: ParsedFile) -> None:
        self._file, self._source, self._symbols = file, file.source, file.symbols
        self._invariant_names: dict[Class, Namespace] = {}

    def add_clauses(self, nodes: list[SyntaxNode]) -> None:
        """Add each clause among `nodes` to the context that precedes it."""
        groups: list[tuple[SyntaxNode, list[SyntaxNode]]] = []
        has_context = False
        for node in nodes:
            if node.kind == "context":
                groups.append((node, []))
            elif node.kind in _CLAUSE_KINDS and has_context:
                groups[-1][1].append(node)
            elif node.kind in _CLAUSE_KINDS:
                hint = "Put `context ClassName` before it."
                self._file.report_error(node, "this clause has no context", hint)
            has_context = node.kind == "context" or (has_context and node.kind in _CLAUSE_KINDS)
        # Definitions come first, so that any context can name them.
        for is_definition in (True, False):
            for context, clauses in groups:
                selected = [
                    node for node in clauses if (node.kind == "definition") == is_definition
                ]
                if selected or not (is_definition or clauses):
                    self._add_group(context, selected)

    def add_clause(
        self, element: ContextElement, clause: SyntaxNode, variables: tuple[str, ...] = ()
    ) -> None:
        """Add `clause` to `element`. `variables` are the names in `context a, b : C`."""
        try:
            match clause.kind, element:
                case "invariant", Class() as cls:
                    self._add_invariant(cls, clause, variables)
                case "definition", Class() as cls:
                    self._add_definition(cls, clause)
                case "condition", Operation() as operation:
                    self._add_condition(operation, clause)
                case "rule", _:
                    self._add_rule(element, clause)
                case "condition", _:
                    raise _ClauseError(*_NEEDS_OPERATION)
                case _:
                    raise _ClauseError("this needs a class as its context", "Write `context C`.")
        except _ClauseError as error:
            self._file.report_error(clause, *error.args)

    def _add_group(self, context: SyntaxNode, clauses: list[SyntaxNode]) -> None:
        try:
            element, variables = self._resolve_context(context)
        except _ClauseError as error:
            self._file.report_error(get_last_name(context.children[0]), *error.args)
            return
        if not isinstance(element, UnresolvedType):
            for clause in clauses:
                self.add_clause(element, clause, variables)

    def _resolve_context(self, context: SyntaxNode) -> tuple[ContextElement, tuple[str, ...]]:
        """Return the element that `context` names, and the variables that it declares."""
        path, parameters, extra_variables, type_node = context.children
        names, last_name = path.children, path.children[-1].value
        if len(names) == 1 and type_node and not parameters:
            variables = (*names, *(extra_variables.children if extra_variables else ()))
            return self._resolve_class(type_node), tuple(node.value for node in variables)
        if extra_variables:
            raise _ClauseError("several variables need their class", "Write `context a, b : C`.")
        if len(names) == 1:
            if parameters:
                raise _ClauseError("an operation needs its class", f"Write `C::{last_name}(...)`.")
            return self._resolve_class(path), ()
        owner = self._symbols.types.get(names[-2].value)
        is_feature = isinstance(owner, Class) and (
            last_name in _get_properties(owner) or last_name not in self._symbols.types
        )
        if not (parameters or type_node or is_feature):
            return self._resolve_class(path), ()
        cls = self._resolve_class(names[-2])
        if isinstance(cls, UnresolvedType):
            return cls, ()
        if parameters:
            return self._resolve_operation(cls, last_name, parameters, type_node), ()
        return _resolve_property(cls, last_name), ()

    def _resolve_class(self, node: SyntaxNode) -> Class:
        name = get_last_name(node).value
        if name in self._symbols.associations and name not in self._symbols.types:
            hint = "State it on the class at one of its ends."
            raise _ClauseError(f"the association `{name}` can't be a context", hint)
        return self._file.resolve_class(node)

    def _resolve_operation(
        self, cls: Class, name: str, parameter_list: SyntaxNode, result_type: SyntaxNode | None
    ) -> Operation:
        operations = cls.get_all_operations()
        if name not in operations:
            raise _ClauseError(f"{cls} has no operation `{name}`", suggest_name(name, operations))
        operation = operations[name]
        actual, expected = self._file.resolve_parameters(parameter_list), operation.parameters
        hint = f"It is declared as `{operation.signature}`."
        if list(map(str, actual)) != list(map(str, expected)):
            raise _ClauseError(f"these are not the parameters of `{operation}`", hint)
        type_pairs = [(left.type, right.type) for left, right in zip(actual, expected, strict=True)]
        if result_type and operation.result:
            type_pairs.append((self._file.resolve_type(result_type), operation.result))
        if not all(_is_same_type(*pair) for pair in type_pairs):
            message = f"these are not the types of `{operation}`, whose own are used"
            location = self._source.get_location(parameter_list)
            self._file.diagnostics.add_warning(location, message, hint)
        if operation.owner is not cls:
            # The clauses apply to this class only, so it gets an override of the operation.
            operation = replace(operation, owner=cls)
            operation.preconditions = [*operation.preconditions]
            operation.postconditions = [*operation.postconditions]
            cls.operations.append(operation)
        return operation

    def _add_invariant(self, cls: Class, clause: SyntaxNode, variables: tuple[str, ...]) -> None:
        annotations, existential, name_node, _, expression = clause.children
        if cls not in self._invariant_names:
            self._invariant_names[cls] = Namespace(invariant.name for invariant in cls.invariants)
        names = self._invariant_names[cls]
        if name_node and name_node.value in names:
            raise _ClauseError(f"{cls} already has an invariant `{name_node.value}`")
        name = names.claim_name(name_node.value) if name_node else names.claim_numbered_name("inv")
        condition = self._source.make_ocl(expression)
        cls.invariants.append(Invariant(name, cls, condition, variables, existential is not None))
        self._file.annotate_element(cls.invariants[-1], name_node or expression, annotations)

    def _add_condition(self, operation: Operation, clause: SyntaxNode) -> None:
        annotations, keyword, name_node, expression = clause.children
        name, condition = name_node.value if name_node else "", self._source.make_ocl(expression)
        constraint = operation.add_condition(keyword.value, name, condition, condition.location)
        self._file.annotate_element(constraint, name_node or keyword, annotations)

    def _add_definition(self, cls: Class, clause: SyntaxNode) -> None:
        annotations, _, name_node, parameter_list, type_node, expression = clause.children
        name = name_node.value
        if name in (other.name for other in (cls.operations if parameter_list else cls.attributes)):
            hint = "Give it a `body:` or `derive:` instead."
            raise _ClauseError(f"{cls} already has `{name}`", hint)
        type_, body = self._file.resolve_type(type_node), self._source.make_ocl(expression)
        feature: Operation | Attribute
        if parameter_list:
            parameters = self._file.resolve_parameters(parameter_list)
            feature = Operation(name, cls, parameters, type_, is_query=True, body=body)
            cls.operations.append(feature)
        else:
            feature = Attribute(name, cls, type_, derivation=body)
            cls.attributes.append(feature)
        self._file.annotate_element(feature, name_node, annotations)

    def _add_rule(self, element: ContextElement, clause: SyntaxNode) -> None:
        annotations, keyword, _, value = clause.children
        text = self._source.make_ocl(value)
        match keyword.value, element:
            case "body", Operation(result=None):
                raise _ClauseError(f"`{element}` has no result type, so it can't have a `body`")
            case "body", Operation() as operation:
                operation.body, operation.is_query = text, True
            case "body", _:
                raise _ClauseError(*_NEEDS_OPERATION)
            case "derive", Attribute() | AssociationEnd() as derived:
                derived.derivation = text
            case "init", Attribute() as attribute:
                attribute.initial = text
            case "init", AssociationEnd():
                if value.kind != "null" and (value.kind != "collection" or value.children[1:]):
                    hint = "Link the objects in the instance."
                    raise _ClauseError("a role can only start empty", hint)
            case _:
                hint = "Write `context C::name`."
                raise _ClauseError("this needs a property as its context", hint)
        element.marks |= read_annotations(annotations, self._source)


def _get_properties(cls: Class) -> dict[str, Attribute | AssociationEnd]:
    return {**cls.get_all_roles(), **cls.get_all_attributes()}


def _resolve_property(cls: Class, name: str) -> Attribute | AssociationEnd:
    properties = _get_properties(cls)
    if name not in properties:
        raise _ClauseError(f"{cls} has no property `{name}`", suggest_name(name, properties))
    if properties[name] not in (*cls.attributes, *cls.roles):
        raise _ClauseError(f"{cls} only inherits `{name}`", "Name the class that declares it.")
    return properties[name]


def _is_same_type(left: Type, right: Type) -> bool:
    return left == right or isinstance(left, UnresolvedType) or isinstance(right, UnresolvedType)
