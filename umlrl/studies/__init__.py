"""Run many independent trials of one model, on local processes or on a Dask cluster."""

from umlrl.studies.comparison import compare
from umlrl.studies.parameter_sweep import sweep
from umlrl.studies.trials import Runner, Trial

__all__ = ["Runner", "Trial", "compare", "sweep"]
