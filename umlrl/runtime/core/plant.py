"""Represent a generated package at run time."""

import json
import sys
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..hooks import Hooks
from ..storage.arrays import IntArray
from ..storage.cache import (
    compute_code_digest,
    compute_digest,
    compute_runtime_digest,
    load_or_compute,
)
from ..storage.errors import ModelError, warn_user
from .buffers import Float64Buffer, Int64Buffer, get_buffer
from .estimates import PACKAGED_ESTIMATES_FILE, Estimates
from .metadata import MdpMetadata
from .packages import get_package_files, import_files
from .start_distribution import StartDistribution
from .state import State, StepFunctions
from .variables import Value

_BEHAVIOR_MODULES = ("spaces", "dynamics", "rewards", "steps")


class PlantBuilder(Protocol):
    """Builds the parts of a plant that need its state space, which a higher layer explores."""

    def build_start_distribution(self, plant: Plant) -> StartDistribution:
        """Return the distribution of the initial states of `plant`."""

    def set_shield(self, plant: Plant, has_shield: bool) -> Plant:
        """Return a copy of `plant` with a shield added or removed."""


class Plant:
    """A compiled model with its parameter values. It is immutable; `with_*` return variants.

    `assembly.create_plant` creates one, and documents the arguments.

    Attributes:
        shield: The shield's table, or None if the plant has no shield.
        parameters: The parameters that were set. The others have their values in the instance.
        directory: The directory of the generated package.
    """

    def __init__(
        self,
        metadata: MdpMetadata,
        state_class: type[State],
        steps: StepFunctions,
        hooks: type[Hooks],
        id: str,
        builder: PlantBuilder,
    ) -> None:
        self.metadata, self.state_class, self.steps = metadata, state_class, steps
        self.hooks, self.id, self._builder = hooks, id, builder
        self.shield: Int64Buffer | None = None
        self.parameters: dict[str, Value] = {}
        self.package_name = state_class.__module__.rpartition(".")[0]
        self.directory = Path(str(sys.modules[state_class.__module__].__file__)).parent
        self.estimates_file = self.directory / PACKAGED_ESTIMATES_FILE
        # Hash the sources at import time, since they may be regenerated while this code runs.
        compute_runtime_digest()
        sources = [(self.directory / f"{name}.py").read_bytes() for name in _BEHAVIOR_MODULES]
        self._source_digest = compute_digest(metadata.to_json(), *sources)

    @cached_property
    def estimates(self) -> Estimates:
        """The estimates in the package, unless `with_estimates` replaced them."""
        has_file = self.metadata.estimates and self.estimates_file.exists()
        estimates = Estimates.load(self.estimates_file) if has_file else Estimates()
        if not get_package_files(self.package_name):  # Otherwise the compiler has just warned.
            self._warn_if_stale(estimates)
        return estimates

    def _warn_if_stale(self, estimates: Estimates) -> None:
        if message := estimates.describe_staleness(self.metadata):
            warn_user(f"{message}. Run `estimate` again if the plant's behavior has changed.")

    @cached_property
    def estimate_trees(self) -> Float64Buffer:
        """The table of `estimates` for `State.estimate_trees`."""
        return get_buffer(self.estimates.build_table(self.metadata))

    @cached_property
    def start_distribution(self) -> StartDistribution:
        """The distribution of initial states. Every reset uses it, so a seed fixes an episode."""
        return self._builder.build_start_distribution(self.without_hooks())

    @property
    def model_hash(self) -> str:
        """A hash of the meaning of the model, its instance and its trained estimates.

        Comments, layout, file names, hooks, set parameters and the shield do not change it.
        """
        if not self.estimates.trees:
            return self.metadata.model_hash
        return compute_digest(self.metadata.model_hash, self.estimates.trees_hash)

    @cached_property
    def default_parameters(self) -> dict[str, Value]:
        """The value of each parameter in the instance."""
        return self.metadata.read_instance(self.metadata.parameters)

    @property
    def instance_state(self) -> dict[str, Value]:
        """The value of each variable in the instance."""
        return self.metadata.read_instance(self.metadata.variables)

    @property
    def parameter_values(self) -> dict[str, Value]:
        """The value of each parameter, whether or not it was set."""
        return self.default_parameters | self.parameters

    @property
    def cache_key(self) -> str:
        """A hash of the package's files and of its code as this process has loaded it."""
        roots = *vars(self.steps).values(), *self.state_class.COLUMNS.values()
        return compute_digest(self._source_digest, compute_code_digest(*roots))

    def __copy__(self) -> Plant:
        duplicate = object.__new__(Plant)
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: object) -> Plant:
        """Return the plant itself, which is immutable. Gymnasium copies specs that hold one."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a user's package by its name, as Python does, and any other with its files."""
        package = get_package_files(self.package_name) or self.package_name
        settings = self.estimates, self.parameters, self.shield is not None
        return _restore_plant, (package, self._source_digest, *settings), {"hooks": self.hooks}

    def without_hooks(self) -> Plant:
        """Return the plant as its model defines it, without the hooks of `custom.py`."""
        variant = copy(self)
        variant.hooks = Hooks
        return variant

    def require_no_hooks(self) -> None:
        """Raise ModelError if a hook changes the plant's behavior, as compiled loops skip hooks."""
        names = [f"`{name}`" for name in ("on_reset", "reward") if self.hooks.is_overridden(name)]
        if names:
            raise ModelError(
                f"custom.py defines {' and '.join(names)}, which compiled loops cannot call. Move "
                "the change into the model; or omit it, by running the `umlrl` command on the "
                "model file or by using PLANT.without_hooks(); or pass "
                'vectorization_mode="sync" to make_vec.'
            )

    def with_parameters(self, parameters: Mapping[str, Any] | None) -> Plant:
        """Return the plant with `parameters` set. Nothing is recompiled.

        Raises:
            ModelError: A name is unknown, or a value is out of range.
        """
        if not parameters:
            return self
        state = self.state_class(self.metadata)
        state.write_values(self.metadata.parameters, parameters)
        values = state.read_values(self.metadata.parameters)
        changed_values = {name: values[name] for name in parameters}
        return self._replace(parameters=self.parameters | changed_values)

    def with_estimates(self, estimates: Estimates | str | PathLike[str] | None) -> Plant:
        """Return the plant with `estimates`, those in that file, or its baselines if None.

        Raises:
            ModelError: The file is unreadable, or the estimates belong to another model.
        """
        if not isinstance(estimates, Estimates):
            estimates = Estimates() if estimates is None else Estimates.load(estimates)
        trees = get_buffer(estimates.build_table(self.metadata))
        self._warn_if_stale(estimates)
        return self._replace(estimates=estimates, estimate_trees=trees)

    def with_instance(self, state: State) -> Plant:
        """Return the plant whose instance, and only start, is `state`.

        Nothing is recompiled, and `model_hash` and `cache_key` stay those of this plant. A pickled
        copy has the original instance.
        """
        metadata, variant, slots = self.metadata, copy(self), list(self.metadata.slots)
        for slot in range(state.variable_slot_count):
            slots[slot] = state.reals[slot] if state.is_real[slot] else state.ints[slot]
        task = replace(metadata.task, start="instance")
        variant.metadata = replace(metadata, slots=slots, task=task, has_start_operations=False)
        vars(variant).pop("start_distribution", None)
        return variant

    def _replace(self, **attributes: object) -> Plant:
        """Return a plant with other dynamics, and so with its own start distribution and shield."""
        variant = copy(self.with_shield(False))
        vars(variant).pop("start_distribution", None)
        vars(variant).update(attributes)
        return variant.with_shield(self.shield is not None)

    def with_shield(self, shield: bool = True) -> Plant:
        """Return the plant with or without the mask on actions that risk an avoidable failure.

        Raises:
            ModelError: A shield is requested, and the states cannot be enumerated.
        """
        if shield == (self.shield is not None):
            return self
        return self._builder.set_shield(self, shield)

    def create_state(self) -> State:
        """Create a state that has the instance's variables and this plant's parameters."""
        state = self.state_class(self.metadata)
        state.steps, state.estimate_trees = self.steps, self.estimate_trees
        if self.shield is not None:
            state.shield_table = self.shield
        state.write_values(self.metadata.parameters, self.parameters)
        return state


def import_package(files: Mapping[str, bytes]) -> Plant:
    """Import the generated package that consists of `files`, and return its plant."""
    plant: Plant = import_files(files).PLANT
    _ = plant.estimates  # Load them before the cache can evict the package's directory.
    return plant


def load_or_compute_words(
    kind: str, plant: Plant, compute: Callable[[Plant], IntArray]
) -> IntArray:
    """Return `compute(plant)` flattened, from the cache of this `kind` if it is there."""
    model = plant.model_hash, plant.metadata.to_json(), json.dumps(plant.parameters)
    key = compute_digest(compute_runtime_digest(), plant.cache_key, *model)
    return np.frombuffer(load_or_compute(kind, key, lambda: compute(plant).tobytes()), np.int64)


def _restore_plant(
    package: Mapping[str, bytes] | str,
    source_digest: str,
    estimates: Estimates,
    parameters: dict[str, Value],
    has_shield: bool,
) -> Plant:
    plant: Plant = (
        import_module(package).PLANT if isinstance(package, str) else import_package(package)
    )
    if plant._source_digest != source_digest:
        raise ModelError(f"The package of {plant.metadata.name} has changed since it was pickled.")
    return plant.with_estimates(estimates).with_parameters(parameters).with_shield(has_shield)
