"""Record what a policy was trained for: its model, parameters, shield and performance."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..core.plant import Plant
from ..core.variables import Value, format_value
from ..storage.errors import ModelError, format_names
from .intervals import IntervalEstimate
from .performance import Performance


@dataclass(frozen=True)
class Provenance:
    """The header entries that table and network files share. The field names are their keys."""

    model: str
    """The name of the model."""
    model_hash: str = ""
    """Empty if it is unknown, as in a file of format 1."""
    parameters: dict[str, Value] = field(default_factory=dict)
    """The values of all parameters."""
    overridden_defaults: dict[str, Value] = field(default_factory=dict)
    """For each parameter that the user set, the value that the instance gave it."""
    shield: bool = False
    reach: list[str] = field(default_factory=list)
    avoid: list[str] = field(default_factory=list)
    performance: Performance | None = None
    """Measured when the policy was first saved."""

    @classmethod
    def from_plant(cls, plant: Plant) -> Provenance:
        """Record the model, parameters and shield of `plant`."""
        metadata, defaults = plant.metadata, plant.default_parameters
        return cls(
            metadata.name,
            plant.model_hash,
            plant.parameter_values,
            {name: defaults[name] for name in plant.parameters},
            plant.shield is not None,
            metadata.reach,
            metadata.avoid,
        )

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Provenance:
        """Read a header of any format. Raise LookupError, TypeError or ValueError if malformed."""
        measured = header.get("performance")
        return cls(
            str(header["model"]),
            str(header.get("model_hash", "")),
            dict(header["parameters"]),
            dict(header.get("overridden_defaults", {})),
            bool(header.get("shield")),
            list(map(str, header.get("reach", ()))),
            list(map(str, header.get("avoid", ()))),
            _read_performance(measured) if measured else None,
        )

    def matches_plant(self, plant: Plant) -> bool:
        """Return whether `plant` has the recorded model hash and parameter values."""
        return (self.model_hash, self.parameters) == (plant.model_hash, plant.parameter_values)

    def configure_plant(self, plant: Plant) -> Plant:
        """Return `plant` with the recorded shield, and the parameters that were set in training.

        A parameter that is set in `plant`, or whose instance value was edited, is unchanged.
        """
        defaults, configured = plant.default_parameters, plant.with_shield(False)
        for name, default in self.overridden_defaults.items():
            is_unedited = name in defaults and defaults[name] == default
            if is_unedited and name not in plant.parameters and name in self.parameters:
                with suppress(ModelError):  # An edit has narrowed its range, and that edit wins.
                    configured = configured.with_parameters({name: self.parameters[name]})
        has_shield = self.shield or plant.shield is not None
        is_unchanged = configured.parameters == plant.parameters
        return (plant if is_unchanged else configured).with_shield(has_shield)

    def describe_mismatch(self, plant: Plant) -> str:
        """Return a verb phrase about the policy that says why `matches` is false."""
        if not self.model_hash:
            return "was saved in format 1, whose model hash cannot be compared"
        metadata, current = plant.metadata, plant.parameter_values
        if self.model_hash != plant.model_hash and (goals := self.describe_goals(plant)):
            return goals
        changes = [
            f"{name} was {format_value(old)} and is {format_value(current[name])}"
            for name, old in self.parameters.items()
            if current.get(name, old) != old
        ]
        is_edited = self.model_hash != plant.model_hash
        subject = f"another version of {metadata.name}" if is_edited else "other parameters"
        return f"was made for {subject}" + f" ({format_names(changes)})" * bool(changes)

    def describe_goals(self, plant: Plant) -> str:
        """Return a verb phrase that names `--reach` and `--avoid`, if `plant` has other ones."""
        recorded = _format_goals(self.reach, self.avoid)
        current = _format_goals(plant.metadata.reach, plant.metadata.avoid)
        if recorded == current or not self.model_hash:
            return ""
        if not recorded:
            return f"was made without {current}"
        return (
            f"was made with {recorded}, and is used {f'with {current}' if current else 'without'}"
        )


def _format_goals(reach: list[str], avoid: list[str]) -> str:
    options = [("--reach", text) for text in reach] + [("--avoid", text) for text in avoid]
    return " ".join(map(shlex.join, options))


def _read_performance(entries: Mapping[str, Any]) -> Performance:
    def read_estimate(name: str) -> IntervalEstimate:
        return IntervalEstimate(*(float(entries[name][key]) for key in ("mean", "low", "high")))

    return Performance(
        int(entries["episodes"]),
        read_estimate("discounted_return"),
        read_estimate("failure_rate"),
        read_estimate("reward_per_step") if entries.get("reward_per_step") else None,
    )
