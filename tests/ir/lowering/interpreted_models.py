"""Run lowered statements in the OCL and SOIL interpreter."""

import re
from collections import Counter
from itertools import product

import pytest
from ir.lowering.reference_interpreter import enumerate_outcomes

from umlrl.frontend.readers.formats.use.reader import UseReader
from umlrl.frontend.session import ShellSession
from umlrl.frontend.typecheck.driver import check_model
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import EvaluationError, get_defined_items
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.ir.lowering.machines.preparation import prepare_machines, resolve_undefined_behavior
from umlrl.ir.lowering.machines.ticks import lower_tick
from umlrl.ir.model.expressions import Constant
from umlrl.ir.model.statements import Block, Branch, Satisfy
from umlrl.ir.model.types import BOOLEAN

DEVICE_MODEL = """
model M
class Device
attributes
  n : Integer init: 0;
  log : String init: '';
end
"""


def load_with_machines(path, machines, class_indices=None):
    """Read USE, and add `machines` to the classes at `class_indices`, by default the first."""
    diagnostics = Diagnostics()
    model = UseReader(diagnostics).read_model(path)
    for machine, index in zip(machines, class_indices or [0] * len(machines), strict=True):
        machine.owner = model.classes[index]
        machine.owner.machines.append(machine)
        model.machines.append(machine)
    prepare_machines(model, diagnostics)
    check_model(model, diagnostics)
    resolve_undefined_behavior(model, diagnostics)
    return model, diagnostics


def assert_simplified(statement):
    for node in statement.walk():
        is_empty = isinstance(node, Block) and not node.statements
        assert is_empty or node.location.line, node
        if isinstance(node, Block):
            assert not any(
                isinstance(child, Block) and not child.declared for child in node.statements
            )
        if isinstance(node, Branch):
            assert not isinstance(node.condition, Constant)
            assert not isinstance(node.then, Block) or node.then.statements


class SamplingInterpreter(Interpreter):
    """Selects a solution of each `Satisfy` with `pick_index`. Integers range over 0..3."""

    def compile_statement(self, node):
        if not isinstance(node, Satisfy):
            return super().compile_statement(node)
        body = self.compile_statement(node.body)

        def run_satisfy(env):
            sources = [
                (self.expressions.run_expression(unknown.source, env), unknown.attribute)
                for unknown in node.unknowns
            ]
            slots = [
                (obj, attribute)
                for source, attribute in sources
                for obj in get_defined_items(source)
            ]

            def run_with_values(values):
                for slot, value in zip(slots, values, strict=True):
                    self.graph.set_attribute(*slot, value)
                body(env)

            def is_solution(values):
                journal_length = len(self.graph.journal)
                try:
                    run_with_values(values)
                except EvaluationError:
                    return False
                finally:
                    self.graph.roll_back(journal_length)
                return True

            domains = [
                (False, True) if feature.type is BOOLEAN else range(4) for _, feature in slots
            ]
            solutions = list(filter(is_solution, product(*domains)))
            if not solutions:
                raise EvaluationError(node.reason)
            run_with_values(solutions[self.pick_index(len(solutions))])

        return run_satisfy


class InterpretedModel:
    def __init__(self, model, diagnostics, *commands):
        diagnostics.raise_errors()
        self.model, self.session = model, ShellSession(model)
        self.graph = self.session.graph
        for command in commands:
            self.session.execute(command)

    def __getitem__(self, expression):
        return str(self.session.evaluate(expression)).rpartition(" : ")[0]

    def run_command(self, command):
        """Run the SOIL `command`, and return whether it was accepted."""
        try:
            self.session.execute(command)
        except EvaluationError:
            return False
        return True

    def lower_operation(self, target, name):
        cls, diagnostics = self.graph.objects_by_name[target].cls, Diagnostics()
        call = lower_call(cls, cls.get_all_operations()[name], diagnostics)
        diagnostics.raise_errors()
        for part in (*call.guards, *call.effect.statements):
            assert_simplified(part)
        return call

    def get_outcomes(self, target, name, observe, extra_statements=(), **arguments):
        """Return the probability of each value of `observe` after a call; None means rejected."""
        statement = Block((self.lower_operation(target, name).effect, *extra_statements))
        interpreter = SamplingInterpreter(self.graph)
        variables = {
            key: self.graph.objects_by_name.get(value, value)
            for key, value in {"self": target, **arguments}.items()
        }

        def run_call(pick):
            interpreter.pick_index, journal_length = pick, len(self.graph.journal)
            # An open frame keeps the journal, so that the call can be undone.
            self.session.interpreter.frames.append({})
            try:
                interpreter.run_as_call(statement, dict(variables))
                return self[observe]
            except EvaluationError:
                return None
            finally:
                self.session.interpreter.frames.pop()
                self.graph.roll_back(journal_length)

        distribution = Counter()
        for value, probability in enumerate_outcomes(run_call):
            distribution[value] += probability
        return dict(distribution)


class InterpretedDevice(InterpretedModel):
    """The single object `d` of the class in DEVICE_MODEL."""

    @property
    def cls(self):
        return self.model.classes[0]

    def _execute_statement(self, statement):
        self.session.interpreter.execute_statement(
            statement, {"self": self.graph.objects_by_name["d"]}
        )

    def _find_attribute(self, name):
        return next(
            attribute for attribute in get_machine_attributes(self.cls) if attribute.name == name
        )

    def get_attribute(self, name):
        return self.graph.objects_by_name["d"].values[self._find_attribute(name)]

    def set_attribute(self, name, value):
        self.graph.set_attribute(self.graph.objects_by_name["d"], self._find_attribute(name), value)

    def drain_log(self):
        text = self["d.log"].strip("' ")
        self.session.execute("d.log := ''")
        return text

    def get_active_states(self):
        values = self.graph.objects_by_name["d"].values
        regions = (
            region
            for machine in self.cls.machines
            for region in machine.iter_regions()
            if region.literals
        )
        return {state.name for region in regions if (state := values.get(region.variable))}

    def is_enabled(self, event):
        try:
            self._execute_statement(Block(self.lower_operation("d", event).guards))
        except EvaluationError:
            return False
        return True

    def send_event(self, event):
        if event != "tick":
            self.lower_operation("d", event)
            return self.run_command(f"d.{event}()")
        if completion := lower_tick(self.cls):
            assert_simplified(completion)
            self._execute_statement(completion)
        return True

    def match_fault(self, event, message):
        with pytest.raises(InvalidModel) as raised:
            self.send_event(event)
        return re.search(message, str(raised.value))
