"""Record the dynamic dispatch targets of each operation: overrides and triggered machines."""

from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.model.metamodel import Model, Operation, StateMachine


@memoize_on_element
def get_implementations(operation: Operation) -> set[Operation]:
    """Return `operation` and its overrides. `record_dispatch` fills this set in place."""
    return {operation}


@memoize_on_element
def get_triggered_machines(operation: Operation) -> set[StateMachine]:
    """Return the machines that `operation` may trigger. `record_dispatch` fills this set."""
    return set()


def record_dispatch(model: Model) -> None:
    """Record the overrides and the triggered machines of every operation of `model`."""
    for cls in model.classifiers:
        implementations = cls.get_all_operations()
        for ancestor in cls.get_linearization():
            for operation in ancestor.operations:
                get_implementations(operation).add(implementations[operation.name])
        for machine in cls.get_all_machines():
            for name in machine.get_trigger_operations().keys() & implementations.keys():
                get_triggered_machines(implementations[name]).add(machine)
