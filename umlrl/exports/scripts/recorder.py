"""Run a plant in CPython call by call, and record each call's arguments and effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any, cast

from umlrl.analysis.calls import BoundCall
from umlrl.codegen.compilation import Compilation
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import INTEGER, REAL, STRING, Type
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.state import State, StepFunctions
from umlrl.runtime.core.stepper import (
    COMMAND_APPLY_ACTION,
    COMMAND_EVALUATE_STATE,
    COMMAND_FIRE_EVENT,
    COMMAND_RESET,
    COMMAND_RUN_STAGE,
    COMMAND_START,
    call_interpreted,
    run_command,
)
from umlrl.runtime.core.variables import Value
from umlrl.runtime.storage.errors import ModelError

type VariableValues = dict[str, Value]


@dataclass
class RecordedCall:
    """An operation call that the plant made."""

    call: BoundCall
    arguments: list[Any]
    """All arguments, including the drawn ones, as values of the interpreter."""
    result: Any
    unclipped: VariableValues
    """The state right after the effect, in which a value may still be outside its range."""
    after: VariableValues


@dataclass
class _EffectCall:
    """A call of the generated function of an effect."""

    before: VariableValues
    words: tuple[Any, ...]
    result: int
    real_result: float
    unclipped: VariableValues


class CallRecorder:
    """A state whose commands return the calls that they made.

    Draws are locals of the generated code, and are visible only as arguments of an effect. So this
    runs its own copy of the `steps` module, in which the effect functions are wrapped.
    """

    def __init__(self, compilation: Compilation, plant: Plant) -> None:
        self.compilation, self.plant, self.spec = compilation, plant, compilation.spec
        module_spec = cast(ModuleType, plant.steps).__spec__
        assert module_spec and module_spec.loader
        steps = module_from_spec(module_spec)
        module_spec.loader.exec_module(steps)
        names = set[str]().union(*map(compilation.get_effect_function_names, self.spec.behaviors))
        for name in names & vars(steps).keys():
            setattr(steps, name, self._wrap_effect(getattr(steps, name)))
        self.state, metadata = plant.create_state(), plant.metadata
        self._variables = [
            variable for variable in metadata.variables if variable.slot != metadata.steps_left_slot
        ]
        self.state.steps, self.state.is_tracing = cast(StepFunctions, steps), 1
        self._effect_calls: list[_EffectCall] = []
        self._expected_count = 0

    @property
    def values(self) -> VariableValues:
        """The current values of the variables, except `steps_left`, which no object has."""
        return self.state.read_values(self._variables)

    def evaluate_state(self) -> None:
        """Compute the invariant results and the action mask of the current state."""
        self.run_command(COMMAND_EVALUATE_STATE)

    def record_start(self) -> list[RecordedCall]:
        """Run the start operations."""
        return self._record_command(COMMAND_START, 0, self.spec.starts)

    def record_reset(self) -> list[RecordedCall]:
        """Draw a start, and return the start operations if they ran on the instance."""
        vars(self.state).update(self.plant.start_distribution.state_fields)
        calls = self.spec.starts if self.spec.task.start == "instance" else []
        return self._record_command(COMMAND_RESET, 0, calls)

    def record_action(self, action: int) -> list[RecordedCall]:
        """Apply the valid action with the index `action`."""
        index = action - self.spec.task.idle
        calls = [self.spec.actions[index]] if index >= 0 else []
        return self._record_command(COMMAND_APPLY_ACTION, action, calls)

    def record_stage(self, stage: int, is_forced: bool = False) -> list[RecordedCall]:
        """Sample the event or the completion transitions of `stage`. `is_forced` fires an event."""
        events, self.state.fired_event_count = self.spec.events, 0
        is_event = stage < len(events)
        call = events[stage] if is_event else self.spec.completions[stage - len(events)]
        before = None if is_event else self.values
        command = COMMAND_FIRE_EVENT if is_forced else COMMAND_RUN_STAGE
        calls = self._record_command(command, stage, [call])
        return calls if is_event or self.values != before else []

    def run_command(self, command: int, argument: int = 0) -> int:
        """Run a stepper command, and raise a runtime error of the model as ModelError."""
        return call_interpreted(run_command, self.state, command, argument)

    def _record_command(
        self, command: int, argument: int, calls: Sequence[BoundCall]
    ) -> list[RecordedCall]:
        self._effect_calls, self._expected_count = [], len(calls)
        rejection_code = self.run_command(command, argument)
        self._expected_count = 0
        if rejection_code or not self._effect_calls:
            return []
        next_states = [*(effect_call.before for effect_call in self._effect_calls[1:]), self.values]
        return [*map(self._decode_call, calls, self._effect_calls, next_states, strict=True)]

    def _wrap_effect(self, effect: Callable[..., int]) -> Callable[..., int]:
        def record_effect(state: State, this: int, *words: Any) -> int:
            # Calls beyond the expected ones are trial runs that compute the action mask.
            if len(self._effect_calls) >= self._expected_count:
                return effect(state, this, *words)
            before, rejection_code = self.values, effect(state, this, *words)
            effect_call = _EffectCall(before, words, state.result, state.real_result, self.values)
            self._effect_calls.append(effect_call)
            return rejection_code

        return record_effect

    def _decode_call(
        self, call: BoundCall, effect: _EffectCall, after: VariableValues
    ) -> RecordedCall:
        behavior, operation = call.behavior, call.behavior.operation
        options = {
            parameter.name: [option[index] for option in call.options or [call.arguments]]
            for index, parameter in enumerate(behavior.chosen_parameters)
        }
        arguments = [
            self._decode_word(word, parameter.type, options.get(parameter.name), call)
            for parameter, word in zip(behavior.parameters, effect.words, strict=True)
        ]
        result = None
        if operation.result is not None and not isinstance(operation.body, Soil):
            word = effect.real_result if operation.result is REAL else effect.result
            result = self._decode_word(word, operation.result, None, call)
        return RecordedCall(call, arguments, result, effect.unclipped, after)

    def _decode_word(
        self, word: Any, type_: Type, options: list[Any] | None, call: BoundCall
    ) -> Any:
        constants = self.compilation.program.constants
        if options and len(options) == 1:
            return options[0]
        if word != word or word == constants.encode(None, type_):
            return None
        if type_ in (INTEGER, REAL):
            return float(word) if type_ is REAL else int(word)
        candidates = options or (
            constants.strings if type_ is STRING else self.spec.objects.list_values(type_)
        )
        for candidate in candidates or ():
            if constants.encode(candidate, type_) == word:
                return candidate
        raise ModelError(f"A script cannot hold the {type_} that {call.name} draws or returns.")
