"""Load the objects and links that form a model's initial state."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from umlrl.frontend.scripts import ScriptRunner
from umlrl.frontend.session import ShellSession
from umlrl.frontend.syntax.files import get_script_paths
from umlrl.interpreter.default_instance import build_default_instance
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.structure import iter_structure_violations
from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import InstanceSpecification, Model
from umlrl.runtime.storage.memory import pause_garbage_collection

_MAX_WARNINGS = 10


@dataclass(frozen=True)
class LoadedInstance:
    """Hold the object graph of an initial state, and its provenance."""

    graph: ObjectGraph
    origin: str
    """A description of its source, such as the script's file name."""
    files: list[str]
    """The paths of the scripts that were read."""
    is_default: bool = False
    """Whether it is the default instance of a model that specifies no objects."""


@pause_garbage_collection()
def load_instance(
    model: Model, model_path: Path, instance: Path | None, diagnostics: Diagnostics
) -> LoadedInstance | None:
    """Load the instance from a script, or else from the model's objects, or else by default.

    Args:
        model: A type-checked model.
        model_path: The model's file, beside which a `.soil` or `.cmd` script is looked up.
        instance: The path of a script to run instead, if any.
        diagnostics: Receives the errors, and warnings for violated structural constraints.

    Returns:
        The instance, or None after an error.
    """
    script = instance or next(filter(Path.is_file, get_script_paths(model_path)), None)
    try:
        with diagnostics.catch_errors():
            if script:
                loaded = _run_script(model, script, diagnostics)
            else:
                loaded = _build_instance(model, model.instance or build_default_instance(model))
            if loaded:
                _warn_about_structure(loaded.graph, diagnostics)
            return loaded
    except EvaluationError as error:
        location = error.location if error.location.file else model.location
        message = f"the instance can't be created: {error.reason}"
        diagnostics.add_error(location, message, error.context)
    return None


def _warn_about_structure(graph: ObjectGraph, diagnostics: Diagnostics) -> None:
    interpreter = Interpreter(graph)
    violations = islice(iter_structure_violations(interpreter.expressions.navigator), _MAX_WARNINGS)
    for location, message in interpreter.run_atomically(lambda: list(violations)):
        diagnostics.add_warning(location, f"in the instance, {message}")


def _run_script(model: Model, path: Path, diagnostics: Diagnostics) -> LoadedInstance | None:
    runner = ScriptRunner(ShellSession(model, defers_completions=True), diagnostics)
    runner.run_file(path)
    diagnostics.extend(runner.session.warnings)
    if runner.failure_count:
        return None
    return LoadedInstance(runner.session.graph, path.name, runner.files)


def _build_instance(model: Model, specification: InstanceSpecification) -> LoadedInstance:
    for spec in specification.objects:
        if spec.cls.abstract:
            raise EvaluationError(f"`{spec}` is of the abstract class `{spec.cls}`", spec.location)
    graph = ObjectGraph(model)
    interpreter = Interpreter(graph, defers_completions=True)

    def populate_graph() -> None:
        objects = {
            spec: interpreter.create_object(spec.cls, spec.name) for spec in specification.objects
        }
        for link in specification.links:
            participants = tuple(objects[spec] for spec in link.participants)
            if not graph.find_link(link.association, participants, ()):
                interpreter.insert_link(link.association, participants)
        for spec, obj in objects.items():
            for attribute, expression in spec.slots.items():
                get_value = interpreter.expressions.compile_expression(expression)
                graph.set_attribute(obj, attribute, get_value({"self": obj}))

    interpreter.run_atomically(populate_graph)
    return LoadedInstance(graph, specification.origin, [], is_default=model.instance is None)
