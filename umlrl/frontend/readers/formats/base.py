"""Define the interface between the reader of a file format and the shared steps."""

from abc import ABC, abstractmethod
from pathlib import Path

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Model


class FormatReader(ABC):
    """Reads one model in one file format.

    A reader only transcribes its file: it builds the elements, attaches their marks, and stores
    expressions and behaviors as unchecked `Ocl` and `Soil` texts. The marks file, resolution,
    repairs and type checking are shared steps, which the loader runs afterwards.

    A reader of a strict format returns a plain `Model`, in which every defect is an error. A reader
    of a modeling tool's format returns an `ImportedModel`, whose defects become assumptions. It
    creates texts with `ImportedModel.add_text`, and records what it cannot represent as an
    `UnresolvedElement`.

    Users' marks files name tables by `UnresolvedElement.label` and by the messages passed to
    `Diagnostics.report_omission`, so neither may be reworded.
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics

    @abstractmethod
    def read_model(self, path: Path) -> Model | None:
        """Return the unchecked model at `path`, or None after reporting why there is none.

        Raises:
            InvalidModel: An error prevents further reading. The loader reports it.
        """

    def read_default_instance(self, model: Model, path: Path) -> None:  # noqa: B027
        """Set `model.instance` if the format specifies objects. It runs after the shared steps."""
