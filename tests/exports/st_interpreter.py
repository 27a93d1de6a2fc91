"""Evaluates blark's tree of IEC 61131-3 functions. Types must match with no conversion."""

import itertools
import re

from blark import transform as st
from blark.parse import parse_source_code


def load_functions(text):
    """Return each function by its name. It returns its result and then its outputs, as a tuple."""
    declaration, *functions = parse_source_code(text).transform().items
    structure = declaration.declaration
    fields = {_get_name(field): field.init for field in structure.declarations}
    assert len(fields) == len(structure.declarations)
    namespace, translators = {}, {}
    for function in functions:
        translator = _Translator(function, {str(structure.name).lower(): fields}, translators)
        exec(translator.source, namespace)
        translators[translator.name] = translator
    return {name: namespace[f"f_{name}"] for name in translators}


def _get_name(item):
    (variable,) = item.variables
    name = str(variable.name).lower()
    assert re.fullmatch(r"[a-z](_?[a-z0-9])*", name, re.ASCII)
    return name


class _Translator:
    """Translates one function to Python."""

    def __init__(self, function, structures, callees):
        self.name, self.structures, self.callees = str(function.name).lower(), structures, callees
        self.types = {self.name: str(function.return_type).strip()}
        self.inputs, results, lines = [], [self.name], []
        for block in function.declarations:
            for item in block.items:
                name = _get_name(item)
                assert name not in self.types
                if isinstance(block, st.InputDeclarations):
                    self.inputs.append(name)
                elif isinstance(block, st.OutputDeclarations):
                    results.append(name)
                lines += self._translate_declaration(name, item.init)
        head = f"def f_{self.name}({', '.join(f'v_{name}' for name in self.inputs)}):"
        self.result = f"return ({''.join(f'v_{name}, ' for name in results)})"
        self.source = "\n".join(
            [head, *_indent_lines([*lines, *self._translate_block(function.body), self.result])]
        )

    def _translate_declaration(self, name, init):
        if not isinstance(init, st.ArrayTypeInitialization):
            self.types[name] = str(init.spec).strip()
            return (
                [f"v_{name} = {self._translate_as(self.types[name], init.value)}"]
                if init.value
                else []
            )
        (span,) = init.spec.subranges
        self.types[name], indices = str(init.spec.type), range(int(str(span.stop)) + 1)
        assert str(span.start) == "0"
        items = [
            self._translate_as(self.types[name], element) for element in _list_elements(init.value)
        ]
        pairs = zip(indices, items or ["0"] * len(indices), strict=True)
        # A dict, so that an index out of bounds is an error at either end.
        return [f"v_{name} = {{{', '.join(f'{i}: {item}' for i, item in pairs)}}}"]

    def _translate_block(self, block):
        return [line for element in block.statements for line in self._translate_statement(element)]

    def _translate_statement(self, node):
        match node:
            case st.AssignmentStatement(variables=[variable], expression=value):
                target, type_ = self._translate_value(variable)
                return [f"{target} = {self._translate_as(type_, value)}"]
            case st.ReturnStatement():
                return [self.result]
            case st.WhileStatement():
                return [
                    f"while {self._translate_as('BOOL', node.expression)}:",
                    *self._translate_body(node),
                ]
            case st.ForStatement(step=None):
                first = self._translate_as("DINT", node.from_)
                last = self._translate_as("DINT", node.to)
                head = (
                    f"for {self._translate_as('DINT', node.control)} in range({first}, {last} + 1):"
                )
                return [head, *self._translate_body(node)]
        lines = []
        for word, part in zip(
            itertools.chain(["if"], itertools.repeat("elif")), [node, *node.else_ifs], strict=False
        ):
            lines += [
                f"{word} {self._translate_as('BOOL', part.if_expression)}:",
                *self._translate_body(part),
            ]
        return lines + (
            ["else:", *self._translate_body(node.else_clause)] if node.else_clause else []
        )

    def _translate_body(self, node):
        return _indent_lines(self._translate_block(node.statements))

    def _translate_as(self, expected, node):
        text, type_ = self._translate_value(node)
        if type_ == "integer":
            assert abs(eval(text)) < 2 ** {"DINT": 31, "LINT": 63}[expected]
        else:
            assert type_ == expected, node
        return text

    def _translate_value(self, node):
        match node:
            case st.Integer():
                return str(node.value), "integer"
            case st.Real():
                assert re.fullmatch(r"-?\d+\.\d+([eE][+-]?\d+)?", node.value)
                return str(node.value), "LREAL"
            case st.SimpleVariable():
                return f"v_{node.name.lower()}", self.types[node.name.lower()]
            case st.MultiElementVariable(elements=[st.SubscriptList(subscripts=[index])]):
                array, type_ = self._translate_value(node.name)
                return f"{array}[{self._translate_as('DINT', index)}]", type_
            case st.MultiElementVariable(elements=[st.FieldSelector(field=field)]):
                init = self.structures[self._translate_value(node.name)[1].lower()][
                    field.name.lower()
                ]
                type_ = str(init.spec).strip()
                return self._translate_as(type_, init.value), type_
            case st.FunctionCall() if callee := self.callees.get(str(node.name).lower()):
                values = {str(element.name).lower(): element.value for element in node.parameters}
                assert list(values) == callee.inputs
                arguments = (
                    self._translate_as(callee.types[name], values[name]) for name in values
                )
                return f"f_{callee.name}({', '.join(arguments)})[0]", callee.types[callee.name]
            case st.ParenthesizedExpression():
                return self._translate_value(node.expr)
            case st.UnaryOperation(op="NOT"):
                return f"(not {self._translate_as('BOOL', node.expr)})", "BOOL"
            case st.UnaryOperation(op="-"):
                text, type_ = self._translate_value(node.expr)
                return f"(-{text})", type_
            case st.FunctionCall(parameters=[argument]):
                source, target = str(node.name).split("_TO_")
                convert = "float" if target == "LREAL" else "int"
                return f"{convert}({self._translate_as(source, argument.value)})", target
        left, type_ = self._translate_value(node.left)
        operator = {"=": "==", "<>": "!=", "AND": "and", "<": "<", "<=": "<=", ">": ">"}[node.op]
        return f"({left} {operator} {self._translate_as(type_, node.right)})", "BOOL"


def _list_elements(node):
    if isinstance(node, st.ArrayInitialization):
        return [value for element in node.elements for value in _list_elements(element.element)]
    return [node] if node else []


def _indent_lines(lines):
    return [f" {line}" for line in lines]
