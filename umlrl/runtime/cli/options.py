"""Options that several commands share, and the functions that interpret their values."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import Field
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from ..agents.settings import MAX_COUNT
from ..core.variables import StateVariable, format_value
from ..storage.errors import ModelError
from ..storage.text import to_snake_case
from .help import AdvancedOption, CommonOption
from .output import print_diagnostic, record_staleness
lazy from ..core.collections import expand_collections, get_item_name
lazy from ..core.plant import Plant
lazy from ..deployment.loading import read_policy
lazy from ..deployment.saving import save_unless_worse
lazy from ..policies.policy import Policy

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]
type Assignments = Sequence[tuple[str, str]]

# The reader checks that a file exists: a missing file is an input error, not a usage error.
FILE = click.Path(dir_okay=False, path_type=Path)

_MAIN_SETTINGS = ("agent", "steps")


class NumberType(click.ParamType):  # type: ignore[type-arg]
    """A bounded number. Unlike click's ranges, it accepts 1e6 as an integer and rejects NaN."""

    def __init__(self, kind: type, low: float = -MAX_COUNT, high: float = MAX_COUNT) -> None:
        self.kind, self.low, self.high = kind, low, high
        self.name = "n" if kind is int else "x"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        """Parse `value`, and fail with a usage error if it is out of bounds."""
        with suppress(ValueError):
            number = int(value) if str(value).isdigit() else float(value)
            if self.low <= number <= self.high and number == self.kind(number):
                return self.kind(number)
        expected = "a whole number" if self.kind is int else "a number"
        if self.low > -MAX_COUNT:
            expected += f" from {self.low} " + (
                f"to {self.high}" if self.high < MAX_COUNT else "up"
            )
        self.fail(f"{value!r} is not {expected}.", param, ctx)


class AssignmentType(click.ParamType):  # type: ignore[type-arg]
    """A `name=value` pair."""

    name = "name=value"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, str]:
        """Split `value` at its first equals sign."""
        name, equals, text = str(value).partition("=")
        if not equals:
            self.fail(f"{value!r} has no `=`: write a name, `=` and a value.", param, ctx)
        return name.strip(), text.strip()


NON_NEGATIVE_INTEGER, POSITIVE_INTEGER, FRACTION = (
    NumberType(int, 0),
    NumberType(int, 1),
    NumberType(float, 0, 1),
)

advanced_option = partial(click.option, cls=AdvancedOption)
common_option = partial(click.option, cls=CommonOption)

set_option = common_option(
    "--set",
    "parameters",
    type=AssignmentType(),
    multiple=True,
    help="Set the value of a @Parameter.",
)
json_option = common_option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed_option = common_option(
    "--seed", type=NON_NEGATIVE_INTEGER, default=0, help="The random seed.  [default: 0]"
)
shield_option = common_option(
    "--shield", is_flag=True, help="Also mask the actions that risk an avoidable failure."
)


def output_option(help: str, **settings: Any) -> Decorator:
    """Return the option -o, with the text `help`."""
    return click.option("-o", "--output", type=FILE, help=help, **settings)


def policy_option(help: str) -> Decorator:
    """Return the option --policy, with the text `help`."""
    return click.option("--policy", "policy_file", type=FILE, help=help)


def state_option(help: str) -> Decorator:
    """Return the repeatable option --state, with the text `help`."""
    help += " Repeat it for each variable; the others are as in the instance."
    return click.option("--state", type=AssignmentType(), multiple=True, help=help)


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that applies `options` in the order given."""
    return lambda callback: reduce(lambda inner, option: option(inner), options[::-1], callback)


def get_setting_type(setting: Field[Any]) -> click.ParamType:  # type: ignore[type-arg]
    """Return the click type of a field of `Settings`."""
    kind = setting.metadata["kind"]
    if kind in (int, float):
        return NumberType(kind, *setting.metadata["range"])
    return click.BOOL if kind is bool else click.Choice(kind)


def setting_option(setting: Field[Any], names: str = "", **overrides: Any) -> Decorator:
    """Return the option for a field of `Settings`."""
    option = click.option if setting.name in _MAIN_SETTINGS else advanced_option
    settings = {"type": get_setting_type(setting), "help": setting.metadata["help"]} | overrides
    return option(names or f"--{setting.name}", **settings)


def parse_assignments(
    assignments: Assignments, variables: Iterable[StateVariable]
) -> dict[str, Any]:
    """Parse `assignments` as values of `variables`. The plant validates names and ranges later."""
    by_name = {variable.name: variable for variable in variables}
    values: dict[str, Any] = {}
    for name, text in assignments:
        if name in by_name:
            values[name] = _parse_value(text, by_name[name])
        elif first_item := by_name.get(get_item_name(name, 1)):
            values[name] = [_parse_value(item, first_item) for item in _split_list(text)]
        else:
            values[name] = text
    return values


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in text.strip("[]").split(",") if item.strip()]


def _parse_value(text: str, variable: StateVariable) -> Any:
    domain = variable.domain
    if domain.kind == "names":
        return _split_list(text)
    if domain.kind == "name":
        if text in domain.names:
            return text
        # A literal may be qualified by its enumeration, as it is in the model.
        return None if text.lower() in ("none", "null") else text.rpartition("::")[2]
    for parse in (int, float, json.loads):
        with suppress(ValueError):
            return parse(text.lower())
    return text


def apply_parameters(plant: Plant, assignments: Assignments) -> Plant:
    """Return `plant` with the parameter values of --set."""
    return plant.with_parameters(parse_assignments(assignments, plant.metadata.parameters))


def parse_state(plant: Plant, assignments: Assignments) -> dict[str, Any] | None:
    """Parse the values of --state, and validate them before any long computation."""
    if not assignments:
        return None
    values = parse_assignments(assignments, plant.metadata.variables)
    state = dict(expand_collections(plant.metadata, values))
    plant.create_state().set_variables(state, from_instance=True)
    return state


def get_default_path(plant: Plant, suffix: str = ".policy") -> Path:
    """Return the path in the working directory that is named after the model, with `suffix`."""
    return Path((to_snake_case(plant.metadata.name) or "model") + suffix)


def find_trained_policy(plant: Plant) -> Path | None:
    """Return the policy file that `train` wrote in the working directory, if it exists."""
    return file if (file := get_default_path(plant)).exists() else None


def require_policy_path(plant: Plant, file: Path | None) -> Path:
    """Return `file`, or else the policy that `train` wrote; raise ModelError if neither."""
    if file := file or find_trained_policy(plant):
        return file
    raise ModelError(
        f"There is no policy {get_default_path(plant)}: run `train` first, or give --policy FILE."
    )


def load_policy(plant: Plant, file: Path) -> Policy:
    """Read a policy, and report the options that it adds. Callers then use `policy.plant`."""

    policy = read_policy(file, plant)
    report_restored_options(file, plant, policy.plant)
    record_staleness(policy.is_stale)
    if policy.is_stale:
        print_diagnostic("warning", policy.describe_staleness())
    return policy


def apply_policy(plant: Plant, file: Path | None) -> tuple[Plant, Policy | None]:
    """Return the policy in `file`, if one is given, after the plant that it configures."""
    policy = load_policy(plant, file) if file else None
    return policy.plant if policy else plant, policy


def report_restored_options(
    file: Path, requested: Plant, configured: Plant, has_shield: bool = False
) -> None:
    """Print the options that the policy in `file` has added to the `requested` plant."""
    has_shield |= requested.shield is not None
    restored = ["--shield"] * (not has_shield and configured.shield is not None)
    restored += [
        f"--set {name}={format_value(value, digits=15)}"
        for name, value in configured.parameters.items()
        if name not in requested.parameters
    ]
    if restored:
        print_diagnostic(
            "note", f"{file} was made with {' '.join(restored)}, which is applied here too."
        )


def save_policy(policy: Policy, path: Path, is_verified: bool = False) -> Path:
    """Call `save_unless_worse`, print its message, and return the file that holds `policy`."""

    result = save_unless_worse(policy, path, is_verified)
    if result.message:
        print_diagnostic("note" if result.path == path else "warning", result.message)
    return result.path


def report_unused_policy(plant: Plant) -> None:
    """Print a note if a trained policy exists, since the command does not use it."""
    if file := find_trained_policy(plant):
        print_diagnostic(
            "note", f"The trained policy is not used. To follow it, give --policy {file}."
        )
