"""Dispatch an OCL expression to the module that compiles its kind of node."""

from umlrl.analysis.encodings import DECODE_OPERATION
from umlrl.analysis.external import Allotment, Prediction
from umlrl.analysis.objects import is_class
from umlrl.analysis.pre_state import is_at_pre
from umlrl.codegen.builder import (
    collections,
    conditions,
    features,
    intrinsics,
    loops,
    operators,
    pre_state,
    queries,
    streams,
)
from umlrl.codegen.builder.constants import UnsupportedError, get_parts, get_sorted_parts
from umlrl.codegen.builder.conversions import bind_variable, convert_value, emit_record, read_part
from umlrl.codegen.builder.facts import refine_value
from umlrl.codegen.builder.folding import fold_expression
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import CompiledValue, make_boolean, make_unknown
from umlrl.codegen.emitter import exceeds_bracket_depth
from umlrl.codegen.ir.constructors import build_not
from umlrl.codegen.ir.expressions import FALSE, TRUE
from umlrl.codegen.symbols import NONE
from umlrl.interpreter.values import Collection
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.types import VOID, CollectionType, Type

_SPILL_BRACKET_DEPTH = 40
"""An expression with more nested brackets goes in a variable, since Python limits their depth."""


def compile_expression(
    builder: FunctionBuilder, node: ocl.Expression, type_: Type
) -> CompiledValue:
    """Compile `node` as a value of `type_`, or add a diagnostic if that is impossible.

    This implements `FunctionBuilder.compile_value`, which other modules call instead.
    """
    try:
        value = fold_expression(builder, node) or _dispatch_node(builder, node)
        if exceeds_bracket_depth(value.expression, _SPILL_BRACKET_DEPTH):
            value = builder.evaluate_once(value)
        return convert_value(builder, refine_value(builder, node, value), type_)
    except UnsupportedError as error:
        diagnostics = builder.program.diagnostics
        locations = {part.location for part in node.walk()}
        if locations.isdisjoint(reported.location for reported in diagnostics.errors):
            hint = "Simplify it, or bound the variables that it reads with @Range."
            diagnostics.add_limitation(node.location, f"this can't be compiled: {error}", hint)
        return make_unknown(type_, NONE)


def _dispatch_node(builder: FunctionBuilder, node: ocl.Expression) -> CompiledValue:
    if is_at_pre(node):
        return pre_state.compile_pre_read(builder, node)
    if builder.spec.call_graph.get_definitions(node) or isinstance(node, ocl.QueryCall):
        return queries.compile_query_call(builder, node)
    if streams.is_pipeline(builder, node):
        items = streams.stream_pipeline(builder, node, "order")
        return streams.collect_stream(builder, items, node.type)
    match node:
        case ocl.Variable():
            return builder.variables[node.name]
        case ocl.AttributeRead(source=source) if not is_class(source.type):
            return _compile_part(builder, source, node.attribute.name)
        case ocl.AttributeRead():
            return features.compile_attribute_read(builder, node)
        case ocl.InState():
            return features.compile_in_state(builder, node)
        case ocl.Navigation():
            return features.compile_navigation(builder, node)
        case ocl.If():
            return conditions.compile_if(builder, node)
        case ocl.Let():
            with bind_variable(builder, node.variable, builder.compile_value(node.value)):
                return builder.compile_value(node.body)
        case ocl.StandardCall(name, (literal, ocl.Constant(Collection() as table))) if (
            name == DECODE_OPERATION
        ):
            return features.compile_decode(builder, literal, table.items, node.type)
        case ocl.StandardCall(name="and" | "or" | "implies"):
            return conditions.compile_connective(builder, node)
        case ocl.StandardCall(name=name) if name.startswith("->"):
            return collections.compile_collection_operation(builder, node)
        case ocl.StandardCall():
            return operators.compile_scalar_operation(builder, node)
        case ocl.Loop():
            return loops.compile_iterator(builder, node)
        case ocl.Iterate():
            return loops.compile_iterate(builder, node)
        case ocl.CollectionLiteral():
            return collections.compile_collection_literal(builder, node)
        case ocl.TupleLiteral():
            operands = dict(zip(dict(get_parts(node.type)), node.parts, strict=True))
            parts = get_sorted_parts(node.type)
            values = [builder.compile_value(operands[name], type_) for name, type_ in parts]
            return emit_record(builder, values, node.type)
        case ocl.TuplePart():
            return _compile_part(builder, node.source, node.name)
        case ocl.TypeCall():
            return _compile_type_call(builder, node)
        case Prediction():
            return intrinsics.compile_prediction(builder, node)
        case Allotment():
            return intrinsics.compile_allotment(builder, node)
    raise UnsupportedError("its String operations depend on too much of the state to be tabulated")


def _compile_part(builder: FunctionBuilder, source: ocl.Expression, name: str) -> CompiledValue:
    return builder.apply_strict(
        lambda record: read_part(record, name), builder.compile_value(source)
    )


def _compile_type_call(builder: FunctionBuilder, node: ocl.TypeCall) -> CompiledValue:
    """Test or cast a value whose exact type is static. Folding handles the classes of objects."""
    source, is_same_type = builder.compile_value(node.source), node.source.type == node.target
    if node.name == "oclAsType" and (is_same_type or source.type is VOID):
        return source
    is_subtype = node.target.conforms_to(source.type) and not is_same_type
    if is_subtype or node.name == "oclAsType" or isinstance(source.type, CollectionType):
        raise UnsupportedError(
            f"whether a {source.type} is a {node.target} is not recorded at run time"
        )
    is_undefined = source.build_undefined_test()
    if node.name == "oclIsTypeOf":
        return make_boolean(build_not(is_undefined) if is_same_type else FALSE)
    # Null conforms to every type.
    return make_boolean(TRUE if source.type.conforms_to(node.target) else is_undefined)
