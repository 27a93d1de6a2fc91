"""Assume a small pool for each class that has `new` or `destroy` applied to it, and no `@Pool`."""

from umlrl.analysis.inference.assumed_marks import assume_mark
from umlrl.analysis.inventory import RoutineInventory
from umlrl.analysis.marks import has_pool_mark
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.statements import Destroy, New
from umlrl.ir.model.types import get_element_type
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.text import format_count

_SPARE_COUNT = 2
"""The smallest number of new objects with which a model can distinguish one from another."""


def assume_pool_sizes(inventory: RoutineInventory, diagnostics: Diagnostics) -> None:
    """Add the missing `@Pool` marks, to superclasses first so that subclasses share them."""
    graph = inventory.graph
    created = {node.cls for node in inventory.select_nodes(New)}
    destroyed = {get_element_type(node.target.type) for node in inventory.select_nodes(Destroy)}
    for cls in sorted(graph.model.classes, key=lambda cls: len(cls.get_linearization())):
        subclasses = {obj.cls for obj in graph.get_instances(cls)}
        subclasses |= {subclass for subclass in created if subclass.conforms_to(cls)}
        is_dynamic = cls in created or cls in destroyed
        if is_dynamic and not cls.association and not all(map(has_pool_mark, subclasses)):
            size = len(graph.get_instances(cls)) + _SPARE_COUNT * len(subclasses & created)
            message = f"`{cls}` has a pool of {format_count(size, 'object')}"
            assume_mark(AssumptionKind.POOL, cls, "Pool", {"size": size}, message, diagnostics)
