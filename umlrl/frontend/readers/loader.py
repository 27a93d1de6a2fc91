"""Read a model and its companion files: first the format's reader, then the shared steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from umlrl.frontend.readers.files import get_marks_path, is_xml, list_ocl_paths
from umlrl.frontend.readers.formats.base import FormatReader
from umlrl.frontend.readers.formats.use.reader import UseReader
from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.frontend.readers.marks.applier import MarksApplier
from umlrl.frontend.readers.marks.marks_file import MarksFile, parse_marks_file
from umlrl.frontend.readers.notations.complete_ocl import apply_complete_ocl
from umlrl.frontend.readers.repairs.driver import repair_machines
from umlrl.frontend.readers.resolution.resolver import ModelResolver
from umlrl.frontend.readers.summary import ModelSummary, count_elements
from umlrl.frontend.syntax.files import get_script_paths, read_text
from umlrl.frontend.typecheck.driver import check_model
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.lowering.machines.preparation import prepare_machines, resolve_undefined_behavior
from umlrl.ir.model.marks import check_marks
from umlrl.ir.model.metamodel import Model
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.memory import pause_garbage_collection

# It imports lxml, which is slow to import and which USE models do not need.
lazy from umlrl.frontend.readers.formats.xmi.reader import XmiReader


@pause_garbage_collection()
def read_model(
    path: Path,
    diagnostics: Diagnostics,
    ocl: Path | None = None,
    instance: Path | None = None,
    *,
    use_marks_file: bool = True,
) -> Model | None:
    """Read, complete and type-check the model at `path`.

    Args:
        path: The model file. Its content selects the format, whatever its suffix is.
        diagnostics: Receives all errors, warnings, notes and assumptions.
        ocl: A Complete OCL document to apply instead of the one beside the model.
        instance: The file that specifies the objects. An XML file is read into `Model.instance`;
            a SOIL script is left to the interpreter.
        use_marks_file: Whether to apply `<stem>.marks.toml`.

    Returns:
        The model, which is incomplete if `diagnostics` has errors, or None if the file cannot be
        read or parsed.
    """
    model = None
    with _report_read_errors(path, diagnostics):
        if path.is_file() and not path.stat().st_size:
            raise InvalidModel.from_message(SourceLocation(str(path)), "this file is empty")
        reader = _select_reader(path, diagnostics)
        model = reader.read_model(path)
    if model is None:
        return None
    with _report_read_errors(path, diagnostics):
        marks_file = MarksFile(get_marks_path(path))
        if use_marks_file and marks_file.path.is_file():
            with _report_read_errors(marks_file.path, diagnostics):
                if text := _read_companion_file(marks_file.path, model, diagnostics):
                    marks_file = parse_marks_file(marks_file.path, text.text, diagnostics)
        ocl_path = ocl or next(filter(Path.is_file, list_ocl_paths(path)), None)
        _run_shared_steps(model, marks_file, ocl_path, diagnostics)
    with _report_read_errors(instance or path, diagnostics):
        if instance and is_xml(instance):
            xmi_reader = reader if isinstance(reader, XmiReader) else XmiReader(diagnostics)
            xmi_reader.read_instance(model, instance)
        elif not instance and not any(map(Path.is_file, get_script_paths(path))):
            reader.read_default_instance(model, path)
    return model


def summarize_model(model: Model) -> ModelSummary:
    """Return the names and counts of the elements that the file of `model` declares."""
    return (model.summary if isinstance(model, ImportedModel) else None) or count_elements(model)


def list_companion_files(path: Path) -> list[Path]:
    """Return the paths that are read together with the model at `path` if they exist."""
    instance_paths = [path.with_suffix(".xmi")] if path.suffix == ".ecore" else []
    return [*list_ocl_paths(path), get_marks_path(path), *get_script_paths(path), *instance_paths]


def _select_reader(path: Path, diagnostics: Diagnostics) -> FormatReader:
    """Return the reader for the format of `path`. A new format is added here."""
    return XmiReader(diagnostics) if is_xml(path) else UseReader(diagnostics)


def _run_shared_steps(
    model: Model, marks_file: MarksFile, ocl_path: Path | None, diagnostics: Diagnostics
) -> None:
    """Complete and type-check `model`. Only an `ImportedModel` is resolved and repaired.

    Steps alternate because the marks file can name what resolution and repairs add.
    """
    applier, resolver = MarksApplier(marks_file, model, diagnostics), None
    applier.record_confirmations()
    applier.assign_machine_owners()
    if ocl_path and (text := _read_companion_file(ocl_path, model, diagnostics)):
        apply_complete_ocl(model, text, diagnostics)
    if isinstance(model, ImportedModel):
        resolver = ModelResolver(model, applier, diagnostics)
        resolver.prepare_model()
    applier.remove_ignored_elements()
    applier.declare_members()
    if resolver:
        resolver.resolve_elements()
        # Resolution may have added transitions and triggers that the marks file ignores.
        applier.remove_ignored_elements(uses_only_key=False)
    applier.set_initial_states()
    if isinstance(model, ImportedModel):
        repair_machines(model, marks_file, diagnostics)
    prepare_machines(model, diagnostics)
    applier.set_marks()
    if resolver:
        resolver.resolve_texts()
    applier.report_unused_entries()
    check_model(model, diagnostics)
    unattached_marks = model.unattached_marks if isinstance(model, ImportedModel) else ()
    check_marks(model, diagnostics, unattached_marks)
    resolve_undefined_behavior(model, diagnostics)


def _read_companion_file(path: Path, model: Model, diagnostics: Diagnostics) -> Text | None:
    model.files.append(str(path))
    return read_text(path, diagnostics)


@contextmanager
def _report_read_errors(path: Path, diagnostics: Diagnostics) -> Iterator[None]:
    """Convert the exceptions that abort the reading of `path` into diagnostics."""
    try:
        with diagnostics.catch_errors():
            yield
    except OSError as error:
        location = SourceLocation(str(error.filename or path))
        diagnostics.add_error(location, f"this file can't be read: {error.strerror}")
    except RecursionError:
        diagnostics.add_error(SourceLocation(str(path)), "this file is nested too deeply")
