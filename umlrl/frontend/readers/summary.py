"""Count the elements that a model's file declares, as `umlrl check` prints them."""

from typing import Any

from umlrl.ir.model.metamodel import Model

type ModelSummary = dict[str, Any]
"""Sorted names and counts, by their key in the output of `umlrl check --json`."""


def count_elements(model: Model) -> ModelSummary:
    """Return the summary of `model`, without imported elements and implicit operations."""
    imported = model.imported
    classes = [cls for cls in model.classes if cls not in imported]
    machines = [machine for machine in model.machines if not {machine, machine.owner} & imported]
    vertices = [vertex for machine in machines for vertex in machine.iter_vertices()]
    return {
        "classes": sorted(cls.name for cls in classes),
        "enumerations": sorted(enum.name for enum in model.enumerations if enum not in imported),
        "attributes": sum(len(cls.attributes) for cls in classes),
        "operations": sum(not member.implicit for cls in classes for member in cls.operations),
        "statemachines": len(machines),
        "states": sorted(vertex.name for vertex in vertices if vertex.kind == "state"),
        "transitions": sum(len(machine.transitions) for machine in machines),
        "ocl_constraints": model.constraint_count,
    }
