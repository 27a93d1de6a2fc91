"""Compile the marks that are evaluated at run time: draws, probabilities, delays and rewards."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from umlrl.analysis.behaviors import Behavior, EventOccurrence
from umlrl.analysis.draws import RandomArgument
from umlrl.codegen.builder.conversions import convert_value
from umlrl.codegen.builder.distributions import compile_sample
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.operators import require_finite
from umlrl.codegen.builder.runtime_checks import compile_checked_real
from umlrl.codegen.builder.specialization import quote_source
from umlrl.codegen.builder.values import (
    CompiledValue,
)
from umlrl.codegen.ir.constructors import (
    build_binary,
    build_call,
)
from umlrl.codegen.ir.expressions import FLOAT, MinusExpr
from umlrl.codegen.ir.functions import ModuleName
from umlrl.codegen.symbols import TICK
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.types import REAL


@dataclass(frozen=True)
class MarkCompiler:
    """Build a function for each mark of `behavior`, and its call from `caller`."""

    caller: FunctionBuilder
    behavior: Behavior
    this: CompiledValue
    arguments: dict[str, CompiledValue]

    def compile_reward(self, reward: Ocl) -> CompiledValue:
        """Compile the reward of the call."""

        def compile_result(builder: FunctionBuilder) -> CompiledValue:
            subject = f"the reward of {self.behavior}"
            return require_finite(
                compile_checked_real(builder, reward.expression, reward.location, subject)
            )

        return self._build_call("reward", reward, [reward.expression], compile_result, "rewards")

    def compile_occurrence(self, occurrence: EventOccurrence) -> CompiledValue:
        """Compile an event's probability per tick, or its delay in seconds."""
        kind, text = "delay" if occurrence.kind == "after" else occurrence.kind, occurrence.value

        def compile_result(builder: FunctionBuilder) -> CompiledValue:
            subject, high = f"the {kind} of {self.behavior}", 1 if kind == "probability" else None
            value = compile_checked_real(builder, text.expression, text.location, subject, 0, high)
            if kind != "rate":
                return value
            exponent = build_binary(MinusExpr(value.expression), "*", TICK)
            return CompiledValue(MinusExpr(build_call("math.expm1", FLOAT, exponent)), REAL)

        label = "delay" if kind == "delay" else "probability"
        return self._build_call(label, text, [text.expression], compile_result)

    def compile_draw(self, draw: RandomArgument) -> CompiledValue:
        """Compile the sample of a random argument."""

        def compile_result(builder: FunctionBuilder) -> CompiledValue:
            return convert_value(builder, compile_sample(builder, draw), draw.parameter.type)

        return self._build_call(
            f"draw {draw.parameter.name}", draw.source, draw.operands, compile_result
        )

    def _build_call(
        self,
        label: str,
        text: Text,
        trees: Iterable[Expression],
        compile_result: Callable[[FunctionBuilder], CompiledValue],
        module: ModuleName = "dynamics",
    ) -> CompiledValue:
        used_names = {name for tree in trees for name in collect_free_names(tree)}
        arguments = {name: value for name, value in self.arguments.items() if name in used_names}
        docstring = quote_source(f"The {label} of {self.behavior}", text)
        builder = self.caller.start_callee(f"{self.behavior} {label}", docstring, module)
        builder.add_self_parameters(self.behavior.cls, arguments)
        result = compile_result(builder)
        builder.emit_return(result)
        function = builder.finish_function()
        return result.with_expression(function.build_call(self.this, *arguments.values()))
