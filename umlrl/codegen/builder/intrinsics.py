"""Compile the nodes whose value comes from outside the model: predictions and allotments."""

from umlrl.analysis.external import Allotment, Prediction
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import CompiledValue, make_unknown
from umlrl.codegen.ir.constructors import build_call, build_index
from umlrl.codegen.ir.expressions import FLOAT
from umlrl.codegen.symbols import ESTIMATE_INPUTS, HEURISTICS, call_support
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.types import REAL
from umlrl.runtime.core.support.heuristic_requests import allocate_members
from umlrl.runtime.core.support.predictions import predict_estimate


def compile_prediction(builder: FunctionBuilder, node: Prediction) -> CompiledValue:
    """Compile the evaluation of a learned estimate."""

    def emit_prediction(*inputs: CompiledValue) -> CompiledValue:
        # An input may be an estimate itself, so all are evaluated before any is written.
        atoms = [builder.evaluate_once(value, "argument") for value in inputs]
        for index, atom in enumerate(atoms):
            builder.emit_assign(build_index(ESTIMATE_INPUTS, index), atom)
        prediction = make_unknown(REAL, call_support(predict_estimate, node.number))
        return builder.evaluate_once(prediction, "prediction")

    inputs = (compile_as_float(builder, operand) for operand in node.inputs)
    return builder.apply_strict(emit_prediction, *inputs)


def compile_as_float(builder: FunctionBuilder, node: Expression) -> CompiledValue:
    """Compile a Real as it is, and any other value as its word converted to a float."""
    value = builder.compile_value(node)
    if value.type is REAL:
        return value
    return builder.apply_strict(
        lambda word: CompiledValue(build_call("float", FLOAT, word), REAL), value
    )


def compile_allotment(builder: FunctionBuilder, node: Allotment) -> CompiledValue:
    """Compile the call of a heuristic that selects the members of ensembles."""
    heuristic = HEURISTICS[node.heuristic]
    return builder.apply_strict(
        lambda bids: CompiledValue(call_support(allocate_members, heuristic, bids), node.type),
        builder.compile_value(node.bids),
    )
