"""Compile queries and derived features, as functions that return their value."""

from dataclasses import replace

from umlrl.analysis.dependencies import OclDefinition
from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.constants import UnsupportedError
from umlrl.codegen.builder.conversions import bind_variable, convert_value
from umlrl.codegen.builder.folding import should_fold
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.guards import emit_branches
from umlrl.codegen.builder.specialization import (
    LEAVE_RECURSION,
    build_dispatch_test,
    quote_source,
    specialize_function,
)
from umlrl.codegen.builder.streams import wrap_in_set
from umlrl.codegen.builder.values import CompiledValue, make_null, merge_values, select_value
from umlrl.codegen.ir.statements import build_return
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.types import CollectionType, Type


def compile_query_call(builder: FunctionBuilder, node: ocl.Expression) -> CompiledValue:
    """Compile the call of a query, derived attribute or derived end, dispatching on the source."""
    source, *operands = (
        child for child in node.iter_children() if isinstance(child, ocl.Expression)
    )
    definitions = builder.spec.call_graph.get_definitions(node)
    if isinstance(node, ocl.QueryCall) and isinstance(source.type, Class):
        instance_count = len(builder.spec.objects.get_instances(source.type))
        is_total = sum(map(len, definitions.values())) == instance_count
        if not is_total or not (definitions or is_class(source.type)):
            raise UnsupportedError(f"the query `{node.operation}` has no body")
    if not definitions:
        return make_null(node.type)

    def dispatch_call(this: CompiledValue) -> CompiledValue:
        if len(definitions) > 1:
            this = builder.evaluate_once(this, "this")
            values = [builder.evaluate_once(builder.compile_value(operand)) for operand in operands]
        else:
            values = list(map(builder.compile_value, operands))
        (default, _), *overrides = reversed(definitions.items())
        result = _call_definition(builder, default, this, values, node.type)
        for definition, objects in overrides:
            value = _call_definition(builder, definition, this, values, node.type)
            result = select_value(
                build_dispatch_test(builder, this, objects, str(definition)), value, result
            )
        return result

    return builder.apply_strict(dispatch_call, builder.compile_value(source))


def _call_definition(
    caller: FunctionBuilder,
    definition: OclDefinition,
    this: CompiledValue,
    values: list[CompiledValue],
    type_: Type,
) -> CompiledValue:
    def describe_function() -> tuple[str, list[str]]:
        label = f"{definition}()" if isinstance(definition.element, Operation) else str(definition)
        return f"{definition.cls} {definition.element.name}", quote_source(label, definition.body)

    def emit_body(builder: FunctionBuilder) -> CompiledValue | None:
        expression = definition.body.expression
        if not builder.is_recursive:
            return merge_values(*_emit_returns(builder, expression, type_))
        value = builder.evaluate_once(builder.compile_value(expression, type_), "result")
        builder.emit(LEAVE_RECURSION, build_return(value))
        return None

    pairs = zip(values, definition.parameters, strict=True)
    arguments = [convert_value(caller, value, parameter.type) for value, parameter in pairs]
    function = specialize_function(
        caller, definition, "value", arguments, describe_function, emit_body, type_
    )
    assert function.result is not None
    return replace(function.result, expression=function.build_call(this, *arguments), type=type_)


def _emit_returns(
    builder: FunctionBuilder, node: ocl.Expression, type_: Type
) -> list[CompiledValue]:
    """Emit the statements that return the value of `node`, and list the returned values."""
    match None if should_fold(builder, node) else node:
        case ocl.If() as choice:
            null, values = make_null(type_), list[CompiledValue]()
            may_return_null = emit_branches(
                builder,
                choice,
                build_return(null),
                lambda branch: values.extend(_emit_returns(builder, branch, type_)),
            )
            return [null, *values] if may_return_null else values
        case ocl.Let(variable=variable, value=bound, body=body):
            with bind_variable(builder, variable, builder.compile_value(bound)):
                return _emit_returns(builder, body, type_)
    if isinstance(type_, CollectionType) and not node.type.conforms_to(type_):
        # USE lets the derivation of an end be a single object, or another kind of collection.
        node = build_standard_call(f"->as{type_.kind}", wrap_in_set(node), type=type_)
    value = builder.compile_value(node, type_).to_nullable()
    builder.emit_return(value)
    return [value]
