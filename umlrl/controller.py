"""The public controller. It is separate from `api`, since its base class imports Numba."""

from typing import Any

from umlrl.api import Conditions, File, Parameters, load_plant
from umlrl.runtime import control
from umlrl.runtime.core.estimates import Estimates


class Controller(control.Controller):
    """A model's reconfiguration agent: `step(state)` returns the action for each tick of a plant.

    Args:
        path: The model. `help("umlrl.api")` describes it and the other shared arguments.
        knowledge: The SQLite file that stores what the controller learns. It is created if missing.
        **settings: `policy`, `shield`, `seed`, `clock` and `watch`, as in the base class.

    Raises:
        ModelError: The model has errors or unconfirmed assumptions, or a stale policy or stale
            estimates perform too poorly on it.
    """

    def __init__(
        self,
        path: File,
        knowledge: File | None = None,
        instance: File | None = None,
        parameters: Parameters = None,
        *,
        ocl: File | None = None,
        reach: Conditions = None,
        avoid: Conditions = None,
        estimates: Estimates | File | None = None,
        **settings: Any,
    ) -> None:
        plant = load_plant(
            path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
        )
        super().__init__(plant, knowledge, **settings)
