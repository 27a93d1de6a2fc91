"""Read a directory of BPMN workflows as a case base, and retrieve and retain cases."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path

from umlrl.ir.diagnostics import Diagnostic, InvalidModel, SourceLocation
from umlrl.runtime.storage.files import write_atomically
from umlrl.workflows.domain import WorkflowDomain
from umlrl.workflows.similarity import GraphMatch, match_graphs
from umlrl.workflows.workflow import Workflow

type FilePath = str | PathLike[str]


@dataclass
class CaseBase:
    """The workflows that adaptations take tasks from, and their domain model."""

    domain: WorkflowDomain
    cases: list[Workflow]
    directory: Path = Path()
    warnings: list[Diagnostic] = field(default_factory=list)
    """One warning for each file that could not be read as a workflow."""

    @classmethod
    def read(cls, directory: FilePath, domain: FilePath | None = None) -> CaseBase:
        """Read the `.bpmn` and `.bpmn20.xml` files of a directory.

        Args:
            directory: The directory of the cases. Each invalid file is skipped with a warning.
            domain: The file of a model that imports `workflow.use`; by default `factory.use`.

        Raises:
            InvalidModel: The domain model is invalid, or `directory` has no readable workflow.
        """
        case_base = cls(WorkflowDomain(Path(domain) if domain else None), [], Path(directory))
        location = SourceLocation(str(directory))
        try:
            paths = sorted(case_base.directory.iterdir())
        except OSError as error:
            message = f"this directory can't be read: {error.strerror}"
            raise InvalidModel.from_message(location, message) from None
        for path in paths:
            if path.name.lower().endswith((".bpmn", ".bpmn20.xml")) and path.name[0] != ".":
                try:
                    case_base.cases.append(Workflow.read_file(path, case_base.domain))
                except InvalidModel as error:
                    cause = error.diagnostics[0]
                    hint = "The file is excluded from the case base."
                    warning = Diagnostic("warning", cause.message, cause.location, hint)
                    case_base.warnings.append(warning)
        if not case_base.cases:
            no_cases = Diagnostic("error", "this directory has no readable .bpmn file", location)
            raise InvalidModel([*case_base.warnings, no_cases])
        return case_base

    def retrieve_cases(self, query: Workflow) -> list[tuple[Workflow, GraphMatch]]:
        """Return the cases with their matches, by decreasing similarity to `query`, then by size.

        A* continues past its first estimate only for the cases that may still be the best.
        """
        match_case = partial(match_graphs, query.graph, domain=self.domain)
        matches = {case: match_case(case.graph, pair_budget=0) for case in self.cases}
        best_total = 0.0
        for case in sorted(matches, key=lambda case: -matches[case].total):
            if matches[case].upper_bound > best_total and not matches[case].is_exact:
                matches[case] = match_case(case.graph, min_total=best_total)
            best_total = max(best_total, matches[case].total)
        return sorted(
            matches.items(), key=lambda item: (-round(item[1].total, 6), item[1].case_size)
        )

    def retain_case(self, workflow: Workflow, excluded: Collection[str] = ()) -> Path | None:
        """Add `workflow` to the case base as a new file, unless an equivalent case exists.

        Args:
            workflow: The workflow to store.
            excluded: The resources that it avoids, which become part of the file name.

        Returns:
            The path of the new file, or None if nothing was written.
        """
        if any(self._are_equivalent(workflow, case) for case in self.cases):
            return None
        words = [workflow.name.partition(".bpmn")[0], "without" if excluded else "adapted"]
        stem = re.sub(r"[^\w-]", "_", "-".join([*words, *sorted(excluded)]))[:100]
        path = self._reserve_path(stem)
        try:
            write_atomically(path, workflow.document.data)
        except BaseException:
            path.unlink()
            raise
        self.cases.append(Workflow.read_file(path, self.domain))
        return path

    def _reserve_path(self, stem: str) -> Path:
        """Create an empty file with an unused name, so that a concurrent writer picks another."""
        for number in count(1):
            path = self.directory / f"{stem}{f'-{number}' * (number > 1)}.bpmn"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        return path

    def _are_equivalent(self, one: Workflow, other: Workflow) -> bool:
        return (
            sorted(one.graph.labels) == sorted(other.graph.labels)
            and match_graphs(one.graph, other.graph, self.domain).symmetric_similarity > 1 - 1e-6
        )
