"""Run the machines of `charts` as generated code, and compute the exact distribution of logs."""

from collections import Counter
from pathlib import Path

from ir.lowering.charts import parse_chart

from umlrl.codegen.compilation import compile_spec
from umlrl.codegen.packaging.loader import import_plant
from umlrl.frontend.instances import load_instance
from umlrl.pipeline.passes import analyze
from umlrl.runtime.core.support.sampling import advance_enumeration, begin_enumeration

INVALID = "invalid"


def compile_model(model, diagnostics):
    diagnostics.raise_errors()
    instance = load_instance(model, Path(model.location.file), None, diagnostics)
    diagnostics.raise_errors()
    return import_plant(compile_spec(analyze(instance.graph, diagnostics), diagnostics))


class CompiledChart:
    """The object `device`, whose behaviors log their words by calling @Output operations."""

    def __init__(self, load_model, *lines, declarations="", edit_machine=None, **options):
        self.words = {}
        machine = parse_chart(*lines, log=self.build_log_call, **options)
        if edit_machine:
            edit_machine(machine)
        outputs = "\n".join(f"@Output() {name}() begin end" for name in self.words.values())
        text = f"""model M
            class Device attributes n : Integer init: 0; flag : Boolean init: false;
            operations {outputs} {declarations} end"""
        model, self.diagnostics = load_model(text, machine)
        self.plant = compile_model(model, self.diagnostics)
        self.metadata = self.plant.metadata
        self.state = self.plant.create_state()
        self.state.is_tracing = 1

    def build_log_call(self, word):
        return f"self.{self.words.setdefault(word, f'log{len(self.words)}')}()"

    @property
    def assumptions(self):
        return [
            (assumption.kind, assumption.element) for assumption in self.diagnostics.assumptions
        ]

    def get_traces(self, events, observe=None):
        """Return the probability of each log of a reset and `events`, which may include `tick`.

        An invalid call logs INVALID. With `observe`, that variable's last value replaces the log.
        """
        state, traces = self.state, Counter()
        initial_slots = list(self.plant.create_state().ints)
        begin_enumeration(state)
        while True:
            for slot, value in enumerate(initial_slots):
                state.ints[slot] = value
            state.steps.run_start_operations(state)
            log = self._drain_log()
            for event in events.split():
                log += self._send_event(event)
            values = state.read_values(self.metadata.variables)
            traces[values[f"device.{observe}"] if observe else " ".join(log)] += state.probability
            if not advance_enumeration(state):
                return dict(traces)

    def _send_event(self, event):
        state = self.state
        state.fired_event_count = 0
        if event == "tick":
            state.steps.run_tick(state)
        elif f"device.{event}()" in self.metadata.events:
            if state.steps.run_stage(state, self.metadata.events.index(f"device.{event}()"), True):
                return [INVALID]
        elif not self._apply_action(self.metadata.actions.index(f"device.{event}()")):
            return [INVALID]
        return self._drain_log()

    def _apply_action(self, action):
        # The mask enumerates samples too, so it needs a state of its own.
        probe = self.plant.create_state()
        for slot in range(self.metadata.variable_slot_count):
            probe.ints[slot] = self.state.ints[slot]
        probe.steps.evaluate_state(probe)
        if probe.mask[action]:
            self.state.steps.apply_action(self.state, action)
        return probe.mask[action]

    def _drain_log(self):
        state, words = self.state, {f"device.{name}()": word for word, name in self.words.items()}
        count, state.ints[state.output_count_slot] = state.ints[state.output_count_slot], 0
        return [words[self.metadata.outputs[index]] for index in state.output_log[:count]]
