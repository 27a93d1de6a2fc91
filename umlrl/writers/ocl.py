"""Print typed trees in USE's dialect, which has none of the other tools' shorthand."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isinf

from umlrl.frontend.syntax.lexer import quote_string
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.syntax.tree import ParsedText
from umlrl.frontend.typecheck.output_calls import is_builtin_output
from umlrl.frontend.typecheck.states import get_state_path
from umlrl.interpreter.values import get_part_names
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class, Enumeration, EnumLiteral
from umlrl.ir.model.naming import get_default_role
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import CollectionType, TupleType, Type

# The binary operators, from the lowest precedence to the highest.
_OPERATORS = ("implies", "or", "xor", "and", "= <>", "< <= > >=", "+ - ->-", "* / div")
_PRECEDENCES = {name: index for index, names in enumerate(_OPERATORS, 1) for name in names.split()}
_UNARY_PRECEDENCE = len(_OPERATORS) + 1
_POSTFIX_PRECEDENCE = _UNARY_PRECEDENCE + 1


def format_type(type_: Type) -> str:
    """Return the OCL syntax of `type_`, with names escaped where necessary."""
    if isinstance(type_, CollectionType):
        return f"{type_.kind}({format_type(type_.element)})"
    if isinstance(type_, TupleType):
        parts = (f"{quote_name(name)} : {format_type(part)}" for name, part in type_.parts)
        return f"Tuple({', '.join(parts)})"
    return quote_name(type_.name) if isinstance(type_, Class | Enumeration) else str(type_)


def format_literal(value: object) -> str:
    """Return the OCL literal for a scalar `value` or None."""
    if isinstance(value, EnumLiteral):
        return f"{quote_name(value.enumeration.name)}::{quote_name(value.name)}"
    if isinstance(value, str):
        return quote_string(value)
    if isinstance(value, float) and isinf(value):
        return "*"
    return "null" if value is None else repr(value).lower()


def format_record(type_: Type, parts: Iterable[str]) -> str:
    """Return the literal of a tuple or a data type's value, from the texts of its `parts`."""
    assert isinstance(type_, TupleType | Class)
    texts = dict(zip(get_part_names(type_), parts, strict=True))
    if isinstance(type_, TupleType):
        return f"Tuple{{{', '.join(f'{quote_name(name)} = {texts[name]}' for name in texts)}}}"
    arguments = (texts.get(field.name, "null") for field in type_.get_constructor().parameters)
    return f"{format_type(type_)}({', '.join(arguments)})"


def format_participants[T](
    objects: Sequence[T], qualifiers: Sequence[Sequence[T]], format_item: Callable[[T], str]
) -> str:
    """Return `(a {key}, b)` for the `objects` of a link, whose `qualifiers` may be empty."""
    ends = [
        format_item(obj) + (f" {{{', '.join(map(format_item, keys))}}}" if keys else "")
        for obj, keys in zip(objects, qualifiers or [()] * len(objects), strict=True)
    ]
    return f"({', '.join(ends)})"


def indent_lines(lines: Iterable[str]) -> list[str]:
    """Return `lines` indented by one level."""
    return [f"  {line}" for line in lines]


def _dedent_text(text: str) -> str:
    """Remove the common indentation of all lines of `text` after the first."""
    first, newline, rest = text.partition("\n")
    return first + newline + textwrap.dedent(rest)


def format_use_ocl(text: Ocl) -> str:
    """Return `text` in USE's dialect: unchanged if it is from a USE file, or else reprinted."""
    return _dedent_text(text.text) if _is_use(text) else _format_tree(text)


def format_standard_text(text: Ocl | Soil) -> str:
    """Return `text` in standard OCL: unchanged, unless USE and the standard read it differently."""
    is_ambiguous = any(map(_is_dialect_dependent, iter_use_nodes(text)))
    return _format_tree(text) if is_ambiguous else _dedent_text(text.text)


def iter_use_nodes(text: Text) -> Iterable[Node]:
    """Yield the nodes of `text` if it is from a USE file, and otherwise nothing."""
    return text.tree.walk() if _is_use(text) and isinstance(text, Ocl | Soil) and text.tree else ()


def _is_use(text: Text) -> bool:
    return isinstance(text.syntax, ParsedText) and text.syntax.source.is_use


def _is_dialect_dependent(node: Node) -> bool:
    match node:
        case ocl.Loop("closure"):
            return not isinstance(node.body.type, CollectionType)
        case ocl.StandardCall("or", operands):
            return any(
                type(child) is ocl.StandardCall and child.name == "xor" for child in operands
            )
    return False


def _format_tree(text: Ocl | Soil) -> str:
    if isinstance(text, Soil):
        return "\n".join(format_soil_lines(text))
    with raise_recursion_limit():
        return OclPrinter().format_expression(text.expression)


def format_soil_lines(*texts: Soil) -> list[str]:
    """Return the statements of all `texts` as the lines of one sequence."""
    with raise_recursion_limit():
        return OclPrinter().format_statement(soil.Block(tuple(text.statement for text in texts)))


def _format_link_change(kind: type[soil.Statement], link: str, association: Association) -> str:
    verb, preposition = ("insert", "into") if kind is soil.Insert else ("delete", "from")
    return f"{verb} {link} {preposition} {quote_name(association.name)}"


class OclPrinter:
    """Print expressions and statements. `renamed` maps variable names to their replacements."""

    def __init__(self, renamed: Mapping[str, str] | None = None) -> None:
        self._variable_names = {"self": "self", **(renamed or {})}

    def format_expression(self, node: ocl.Expression, precedence: int = 0) -> str:
        """Return the text of `node`, in parentheses if it binds more loosely than `precedence`."""
        text, own_precedence = self._format_with_precedence(node)
        return f"({text})" if own_precedence < precedence else text

    def format_statement(self, node: soil.Statement) -> list[str]:
        """Return the lines of `node`, which must not be a statement that only lowering produces."""
        format_expression, format_nested = self.format_expression, self._format_nested
        match node:
            case soil.Block(statements, declared):
                return self._format_block(statements, declared)
            case soil.Perform(soil.Invocation(operation=callee)) if is_builtin_output(callee):
                return [callee.name]
            case soil.Perform(action):
                return [format_expression(action)]
            case soil.Assign(variable, value):
                return [f"{format_expression(variable)} := {format_expression(value)}"]
            case soil.SetAttribute(source, attribute, value):
                target = self._format_member(source, attribute.name)
                return [f"{target} := {format_expression(value)}"]
            case soil.Insert() | soil.Delete():
                link = format_participants(node.participants, node.qualifiers, format_expression)
                return [_format_link_change(type(node), link, node.association)]
            case soil.Destroy(destroyed):
                return [f"destroy {format_expression(destroyed)}"]
            case soil.Branch(condition, then, otherwise):
                lines = [f"if {format_expression(condition)} then", *format_nested(then)]
                else_lines = format_nested(otherwise)
                return [*lines, *(["else", *else_lines] if else_lines else []), "end"]
            case soil.For(variable, source, body):
                header = f"for {format_expression(variable)} in {format_expression(source)} do"
                return [header, *format_nested(body), "end"]
            case soil.While(condition, body):
                return [f"while {format_expression(condition)} do", *format_nested(body), "end"]
        assert isinstance(node, soil.SetRole), node
        return self._format_set_role(node)

    def _format_with_precedence(self, node: ocl.Expression) -> tuple[str, int]:
        to_text = self.format_expression
        match node:
            case ocl.StandardCall(name, (left, right)) if name in _PRECEDENCES:
                required = (
                    _PRECEDENCES["xor"] + 1 if _is_dialect_dependent(node) else _PRECEDENCES[name]
                )
                operands = to_text(left, required), to_text(right, required + 1)
                return f" {name.removeprefix('->')} ".join(operands), _PRECEDENCES[name]
            case ocl.StandardCall("not" | "negate" as name, (operand,)):
                operator = "not " if name == "not" else "-"
                return operator + self._format_source(operand), _UNARY_PRECEDENCE
            case ocl.Let(variable, value, body):
                binding = f"{self._format_declaration(variable)} = {to_text(value, 1)}"
                return f"let {binding} in {to_text(body)}", 0
            # Before a dot these two need parentheses, since no statement may begin with them.
            case ocl.If(condition, then, otherwise):
                branches = f"then {to_text(then)} else {to_text(otherwise)}"
                return f"if {to_text(condition)} {branches} endif", _UNARY_PRECEDENCE
            case ocl.TupleLiteral(parts):
                return format_record(node.type, map(to_text, parts)), _UNARY_PRECEDENCE
        return self._format_primary(node), _POSTFIX_PRECEDENCE

    def _format_primary(self, node: ocl.Expression) -> str:
        to_text, pre = self.format_expression, "@pre" if getattr(node, "at_pre", False) else ""
        match node:
            case ocl.Constant(value):
                return format_literal(value)
            case ocl.Variable(name):
                return self._variable_names.get(name) or quote_name(name)
            case ocl.NamedObject(ocl.Constant(str(name))) if not isinstance(node.type, Class):
                return f"@{quote_name(name)}"
            case ocl.NamedObject(name):
                return f"{format_type(node.type)}.byUseId{pre}({to_text(name)})"
            case ocl.AllInstances(cls):
                return f"{format_type(cls)}.allInstances{pre}()"
            case ocl.AttributeRead(source, attribute):
                return self._format_member(source, attribute.name) + pre
            case ocl.TuplePart(source, name):
                return self._format_member(source, name)
            case ocl.Navigation():
                return self._format_navigation(node) + pre
            case ocl.InState(source, state):
                cls = source.type if isinstance(source.type, Class) else state.region.machine.owner
                path = "::".join(map(quote_name, get_state_path(cls, state)))
                return f"{self._format_member(source, 'oclIsInState')}{pre}({path})"
            case ocl.QueryCall() | soil.Invocation():
                callee = self._format_member(node.source, node.operation.name)
                return f"{callee}{pre}({self._format_list(node.arguments)})"
            case ocl.StandardCall(name, (source, *arguments)):
                member = name if name.startswith("->") else f".{name}"
                return f"{self._format_source(source)}{member}({self._format_list(arguments)})"
            case ocl.TypeCall(name, source, target):
                operator = "->" if isinstance(source.type, CollectionType) else "."
                return f"{self._format_source(source)}{operator}{name}({format_type(target)})"
            case ocl.Loop(name, source, variables, body):
                # In standard OCL, `closure` includes null only if the body is a collection.
                step = f"Set{{{to_text(body)}}}" if _is_dialect_dependent(node) else to_text(body)
                header = self._format_list(variables)
                return f"{self._format_source(source)}->{name}({header} | {step})"
            case ocl.Iterate(source, variables, accumulator, initial, body):
                binding = f"{self._format_declaration(accumulator)} = {to_text(initial)}"
                header = f"{self._format_list(variables)}; {binding}"
                return f"{self._format_source(source)}->iterate({header} | {to_text(body)})"
            case ocl.Span(first, last):
                return f"{to_text(first)}..{to_text(last)}"
            case ocl.CollectionLiteral(()):
                return f"oclEmpty({format_type(node.type)})"
            case ocl.CollectionLiteral(items, type=CollectionType(kind)):
                return f"{kind}{{{self._format_list(items)}}}"
        assert isinstance(node, soil.New), node
        text = f"new {format_type(node.cls)}" + (f"({to_text(node.name)})" if node.name else "")
        link = format_participants(node.participants, node.qualifiers, to_text)
        return f"{text} between {link}" if node.participants else text

    def _format_navigation(self, node: ocl.Navigation) -> str:
        near, far = node.near, node.far
        if near is None:
            assert far is not None
            return self._format_member(node.source, far.name)
        role = far.name if far else get_default_role(near.association.name)
        text = self._format_member(node.source, role)
        ends = [end for end in near.association.ends if end is not far]
        if sum(node.source.type.conforms_to(end.participant) for end in ends) > 1:
            text += f"[{quote_name(near.name)}]"
        return text + (f"[{self._format_list(node.qualifiers)}]" if node.qualifiers else "")

    def _format_source(self, source: ocl.Expression) -> str:
        return self.format_expression(source, _POSTFIX_PRECEDENCE)

    def _format_member(self, source: ocl.Expression, name: str) -> str:
        return f"{self._format_source(source)}.{quote_name(name)}"

    def _format_list(self, nodes: Iterable[ocl.Expression]) -> str:
        return ", ".join(map(self.format_expression, nodes))

    def _format_declaration(self, variable: ocl.Variable) -> str:
        return f"{self.format_expression(variable)} : {format_type(variable.type)}"

    def _format_nested(self, node: soil.Statement) -> list[str]:
        return indent_lines(self.format_statement(node))

    def _format_block(
        self, statements: Iterable[soil.Statement], declared: tuple[ocl.Variable, ...]
    ) -> list[str]:
        lines: list[str] = []
        for new_lines in filter(None, map(self.format_statement, statements)):
            lines = [*lines[:-1], f"{lines[-1]};", *new_lines] if lines else new_lines
        if not declared:
            return lines
        declarations = ", ".join(map(self._format_declaration, declared))
        return ["begin", f"  declare {declarations};", *indent_lines(lines), "end"]

    def _format_set_role(self, node: soil.SetRole) -> list[str]:
        """Expand an assignment to a role, which USE lacks, to deletions and insertions."""
        far, near = node.end, node.end.opposite

        def format_change(kind: type[soil.Statement], at_near: str, at_far: str) -> str:
            pair = (at_near, at_far) if far.index else (at_far, at_near)
            return _format_link_change(kind, f"({', '.join(pair)})", far.association)

        def format_sequence(text: str, is_many: bool) -> str:
            return f"{text}->asSequence()" if is_many else f"Sequence{{{text}}}->excluding(null)"

        def format_unlinking(source: str, end: AssociationEnd, at_near: str, at_far: str) -> str:
            role = f"{source}.{quote_name(end.name)}"
            objects = format_sequence(role, not end.multiplicity.is_to_one)
            return f"for old_ in {objects} do {format_change(soil.Delete, at_near, at_far)} end;"

        value = self._format_source(node.value)
        unlink_previous = f"    {format_unlinking('new_', near, 'old_', 'new_')}"
        return [
            "begin",
            f"  declare source_ : {format_type(near.participant)},",
            f"    targets_ : Sequence({format_type(far.participant)});",
            f"  source_ := {self.format_expression(node.source)};",
            f"  targets_ := {format_sequence(value, isinstance(node.value.type, CollectionType))};",
            f"  {format_unlinking('source_', far, 'source_', 'old_')}",
            "  for new_ in targets_ do",
            *([unlink_previous] if near.multiplicity.is_to_one else []),
            f"    {format_change(soil.Insert, 'source_', 'new_')}",
            "  end",
            "end",
        ]
