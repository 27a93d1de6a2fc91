"""The options that `adapt` and `train-adapter` share."""

from pathlib import Path

import click

from umlrl.cli.options import PATH, print_diagnostics
from umlrl.runtime.cli.options import FILE, advanced_option
lazy from umlrl.workflows import CaseBase

cases_option = click.option(
    "--cases", type=PATH, required=True, metavar="DIR", help="The .bpmn files to take tasks from."
)


domain_option = advanced_option(
    "--domain", type=FILE, help="The domain's UML/OCL model.  [default: the smart factory]"
)


def read_case_base(cases: Path, domain: Path | None) -> CaseBase:
    """Read the workflows in the directory `cases` for `domain`, and print their warnings."""

    case_base = CaseBase.read(cases, domain)
    print_diagnostics(case_base.warnings)
    return case_base
