"""Build a model's classifiers and their features from the syntax tree of a USE file."""

from collections.abc import Iterable, Sequence
from functools import partial

from umlrl.frontend.readers.formats.use.associations import add_association_ends
from umlrl.frontend.readers.formats.use.inheritance import add_parent, check_inheritance
from umlrl.frontend.readers.formats.use.machines import build_protocol_machine
from umlrl.frontend.readers.notations.complete_ocl import ClauseReader
from umlrl.frontend.readers.notations.parsed_file import ParsedFile
from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Association, Attribute, Class, Enumeration, Model, Operation


class UseDeclarationBuilder:
    """Adds the declarations of one USE file to `model`."""

    def __init__(self, model: Model, file: ParsedFile) -> None:
        self._model, self._file, self._diagnostics = model, file, file.diagnostics
        self._clause_reader = ClauseReader(file)
        self._parent_nodes: dict[Class, Sequence[SyntaxNode]] = {}
        self._member_nodes: dict[Class, Sequence[SyntaxNode]] = {}
        self._end_nodes: dict[Association, Sequence[SyntaxNode]] = {}

    def add_declarations(self, nodes: list[SyntaxNode]) -> None:
        """Add all that `nodes` declare. Names come first, since references may point forward."""
        for node in nodes:
            self._declare_element(node)
        self._check_element_names()
        self._add_generalizations()
        for cls in sorted(self._member_nodes, key=lambda cls: len(cls.get_linearization())):
            self._add_features(cls)
        add_association_ends(self._end_nodes, self._file)
        for cls in self._member_nodes:
            check_inheritance(cls, self._diagnostics)
            self._add_invariants_and_machines(cls)
        self._clause_reader.add_clauses(nodes)
        for cls in self._member_nodes:
            self._model.constraint_count += len(cls.invariants) + sum(
                len(member.preconditions) + len(member.postconditions) for member in cls.operations
            )

    def _declare_element(self, node: SyntaxNode) -> None:
        element: Element
        match node.kind, node.children:
            case "enumeration", [annotations, name, literals]:
                element = self._declare_enumeration(name, literals)
            case "classifier", [annotations, abstract, kind, name, parents, members]:
                element = Class(name.value, kind.value, abstract is not None)
            case "association_class", [annotations, abstract, name, parents, ends, members, kind]:
                element = Class(name.value, abstract=abstract is not None)
                element.association = self._declare_association(name, kind, ends)
                element.association.link_class = element
            case "association", [annotations, kind, name, ends]:
                element = self._declare_association(name, kind, ends)
            case _:
                return
        self._file.annotate_element(element, name, annotations)
        if isinstance(element, Class):
            self._model.classifiers.append(element)
            self._parent_nodes[element] = parents.children if parents else ()
            self._member_nodes[element] = members.children

    def _declare_enumeration(self, name: SyntaxNode, literals: SyntaxNode) -> Enumeration:
        self._model.enumerations.append(enumeration := Enumeration(name.value))
        for node in literals.children:
            enumeration.add_literal(node.value).location = self._file.source.get_location(node)
        self._check_unique_names(enumeration.literals)
        return enumeration

    def _declare_association(
        self, name: SyntaxNode, kind: SyntaxNode | None, ends: SyntaxNode | None
    ) -> Association:
        association = Association(name.value, location=self._file.source.get_location(name))
        if kind and kind.value != "association":
            association.kind = "composition" if kind.value == "composition" else "aggregation"
        self._end_nodes[association] = ends.children if ends else ()
        self._model.associations.append(association)
        return association

    def _check_element_names(self) -> None:
        model = self._model
        elements: list[Element] = [*model.enumerations, *model.classifiers]
        elements += [
            association for association in model.associations if not association.link_class
        ]
        elements.sort(key=lambda element: (element not in model.imported, element.location.line))
        self._check_unique_names(elements)

    def _check_unique_names(self, elements: Iterable[Element]) -> None:
        first_by_name: dict[str, Element] = {}
        for element in elements:
            if (first := first_by_name.setdefault(element.name, element)) is not element:
                message = f"`{element.name}` is declared twice"
                hint = f"The first is at {first.location.short_form}."
                self._diagnostics.add_error(element.location, message, hint)

    def _add_generalizations(self) -> None:
        """Add the parents of each class after those of its ancestors, so that depth is limited."""
        pending = {
            cls: [(self._file.resolve_class(node), node) for node in nodes]
            for cls, nodes in self._parent_nodes.items()
        }
        for root in self._parent_nodes:
            stack = [(root, pending.pop(root, []))]
            while stack:
                cls, parents = stack[-1]
                if not parents:
                    stack.pop()
                elif (parent := parents[0][0]) in pending:
                    stack.append((parent, pending.pop(parent)))
                elif message := add_parent(cls, parent):
                    self._file.report_error(parents.pop(0)[1], message)
                else:
                    parents.pop(0)

    def _add_features(self, cls: Class) -> None:
        for node in self._member_nodes[cls]:
            if node.kind == "attribute":
                cls.attributes.append(self._build_attribute(cls, node))
            elif node.kind == "operation":
                cls.operations.append(self._build_operation(cls, node))
            elif node.kind == "condition":
                self._clause_reader.add_clause(cls.operations[-1] if cls.operations else cls, node)
        self._check_unique_names(cls.attributes)
        self._check_unique_names(cls.operations)

    def _build_attribute(self, cls: Class, node: SyntaxNode) -> Attribute:
        annotations, name, type_node, rule = node.children
        attribute = Attribute(name.value, cls, self._file.resolve_type(type_node))
        self._file.annotate_element(attribute, name, annotations)
        if rule and rule.children[0].value == "init":
            attribute.initial = self._file.source.make_ocl(rule.children[-1])
        elif rule:
            attribute.derivation = self._file.source.make_ocl(rule.children[-1])
        return attribute

    def _build_operation(self, cls: Class, node: SyntaxNode) -> Operation:
        file = self._file
        annotations, name, parameters, parent_arguments, result_type, body = node.children
        operation = Operation(name.value, cls, file.resolve_parameters(parameters))
        operation.result = result_type and file.resolve_type(result_type)
        file.annotate_element(operation, name, annotations)
        if body and body.kind == "block":
            operation.body = file.source.make_soil(body)
        elif body:
            operation.body, operation.is_query = file.source.make_ocl(body), True
            if not result_type and operation.name != cls.name:
                hint = f"Write `{operation.name}(...) : Type = ...`."
                file.report_error(name, f"the query `{operation}` has no result type", hint)
                operation.result = UnresolvedType("")
        if operation.name == cls.name:
            self._add_constructor_fields(cls, operation, parent_arguments)
        elif parent_arguments and cls.kind != "dataType":
            message = "only a data type's constructor passes parameters on"
            file.report_error(parent_arguments, message)
        return operation

    def _add_constructor_fields(
        self, cls: Class, constructor: Operation, parent_arguments: SyntaxNode | None
    ) -> None:
        """Make the parameters of `constructor` the fields of the data type `cls`."""
        report_error = partial(self._diagnostics.add_error, constructor.location)
        if cls.kind != "dataType":
            report_error("only a data type can have a constructor")
            return
        if constructor.body or constructor.result:
            report_error("a constructor has no body and no result type")
        constructor.is_query = True
        inherited = (item for parent in cls.parents for item in parent.get_all_attributes().items())
        fields = {name for name, attribute in inherited if not attribute.derivation}
        argument_lists = parent_arguments.children[:1] if parent_arguments else ()
        arguments = {name.value for node in argument_lists for name in node.children}
        if not fields <= set(map(str, constructor.parameters)) or arguments != fields:
            message = f"the constructor `{cls}` must pass on exactly its parents' fields"
            hint = f"Take them as parameters and add `({', '.join(sorted(fields))})`."
            report_error(message, hint if fields else "")
        fields |= {attribute.name for attribute in cls.attributes}
        cls.attributes += [
            Attribute(parameter.name, cls, parameter.type, location=parameter.location)
            for parameter in constructor.parameters
            if parameter.name not in fields
        ]

    def _add_invariants_and_machines(self, cls: Class) -> None:
        for node in self._member_nodes[cls]:
            if node.kind == "invariant":
                self._clause_reader.add_clause(cls, node)
            elif node.kind == "machine":
                cls.machines.append(build_protocol_machine(cls, node, self._file))
        self._check_unique_names(cls.machines)
        self._model.machines += cls.machines
