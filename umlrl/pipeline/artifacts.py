"""The input and the output of the pipeline."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from umlrl.frontend.instances import LoadedInstance, load_instance
from umlrl.frontend.readers.files import is_xml
from umlrl.frontend.readers.loader import list_companion_files, summarize_model
from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.ir.model.metamodel import Model
from umlrl.runtime.core.assumptions import AssumptionRecord
from umlrl.runtime.storage.errors import format_names
lazy from umlrl.analysis.description import describe_episodes
lazy from umlrl.runtime.core.estimates import ESTIMATES_SUFFIX

# `dataclass` evaluates the annotations of fields, so a lazy import would be resolved at once.
if TYPE_CHECKING:
    from umlrl.codegen.compilation import Compilation

_SUMMARY_NOUNS = {
    "classes": "class",
    "enumerations": "enumeration",
    "attributes": "attribute",
    "operations": "operation",
    "statemachines": "state machine",
    "ocl_constraints": "OCL constraint",
}


@dataclass(frozen=True)
class ModelSource:
    """The files and options that determine a model. Missing files are searched beside `model`."""

    model: Path
    instance: Path | None = None
    ocl: Path | None = None
    loads_estimates: bool = True
    """Whether to include the trained estimates at `estimates_path`."""
    reach: tuple[str, ...] = ()
    """Goals to add, each a state's name or OCL."""
    avoid: tuple[str, ...] = ()
    """Failures to add, in the same form."""
    reads_marks_file: bool = True

    @property
    def estimates_path(self) -> Path:
        """The default path of the model's trained estimates."""
        return self.model.with_suffix(ESTIMATES_SUFFIX)

    def load_instance(self, model: Model, diagnostics: Diagnostics) -> LoadedInstance | None:
        """Create a new object graph for `model`. An instance in XML was read with the model."""
        script = None if self.instance and is_xml(self.instance) else self.instance
        return load_instance(model, self.model, script, diagnostics)


@dataclass
class Build:
    """The results of the stages that ran on `source`. Those after an error are None."""

    source: ModelSource
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    model: Model | None = None
    instance: LoadedInstance | None = None
    compilation: Compilation | None = None

    def get_compilation(self) -> Compilation:
        """Return the compilation, or raise InvalidModel with every error."""
        self.diagnostics.raise_errors()
        assert self.compilation is not None
        return self.compilation

    @property
    def assumptions(self) -> list[Assumption]:
        """The assumptions that the marks file does not confirm."""
        confirmed = self.model.confirmations if self.model else {}
        return [a for a in self.diagnostics.assumptions if (a.kind, a.element) not in confirmed]

    @property
    def assumption_records(self) -> list[AssumptionRecord]:
        """The unconfirmed assumptions as plain data, sorted by file and line."""
        records = (
            AssumptionRecord(a.kind, a.element, a.location.file, a.location.line, a.message)
            for a in self.assumptions
        )
        return sorted(records, key=lambda record: (record.file, record.line))

    @property
    def files(self) -> set[Path]:
        """The files that were read, and those that would be read if they existed."""
        source = self.source
        read = (file for part in (self.model, self.instance) if part for file in part.files)
        named = filter(None, (source.model, source.instance, source.ocl))
        companions = [*list_companion_files(source.model), source.estimates_path]
        return {path.resolve() for path in (*map(Path, read), *named, *companions)}

    def format_summary(self) -> list[str]:
        """Return one line each on the model, its objects, its episodes and its estimates."""
        if self.model is None:
            return []
        summary, contents = summarize_model(self.model), []
        for key, noun in _SUMMARY_NOUNS.items():
            if count := len(summary[key]) if isinstance(summary[key], list) else summary[key]:
                plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
                contents.append(f"{count:,} {noun if count == 1 else plural}")
        lines = [f"Model {self.model.name}: {', '.join(contents) or 'empty'}."]
        if self.instance:
            names = format_names([obj.name for obj in self.instance.graph.objects])
            lines.append(f"Objects, from {self.instance.origin}: {names or 'no objects'}.")
        if compilation := self.compilation:
            lines.append(describe_episodes(compilation.spec))
            if compilation.estimates_json:
                lines.append(f"The estimates are as trained in {self.source.estimates_path.name}.")
            elif compilation.spec.estimated_queries:
                lines.append(
                    "The estimates use their baselines until `umlrl estimate` trains them."
                )
        return lines
