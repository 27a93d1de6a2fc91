"""The `adapt` command."""

from pathlib import Path

import click

from umlrl.cli.case_options import cases_option, domain_option, read_case_base
from umlrl.cli.options import PATH, force_option, refuse_overwriting, split_values
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import FILE, advanced_option, json_option, output_option
from umlrl.runtime.cli.output import print_json
from umlrl.runtime.storage.text import format_count
lazy from umlrl import workflows
lazy from umlrl.workflows.adaptation import Adaptation
lazy from umlrl.workflows.agent.policy import AdaptationAgent


@click.command(cls=SectionedCommand)
@click.argument("workflow", type=PATH, required=False)
@cases_option
@click.option(
    "--broken",
    "--without",
    "broken",
    multiple=True,
    metavar="NAME,...",
    help="The resources that no task may use.",
)
@output_option("The BPMN file to write.  [default: only print the changes]")
@advanced_option(
    "--query", type=FILE, help="In place of WORKFLOW, adapt the case most like this one."
)
@advanced_option("--retain", is_flag=True, help="Add the result to the cases.")
@domain_option
@advanced_option("--agent", type=FILE, help="Try this agent from train-adapter before search.")
@force_option
@json_option
def adapt_command(
    workflow: Path | None,
    query: Path | None,
    cases: Path,
    broken: tuple[str, ...],
    domain: Path | None,
    agent: Path | None,
    output: Path | None,
    force: bool,
    retain: bool,
    as_json: bool,
) -> None:
    """Adapt a BPMN workflow around broken machines, and print the changes."""
    workflow_path = workflow or query
    if workflow_path is None or (workflow and query):
        raise click.UsageError("Give either WORKFLOW or --query.")
    excluded_names = [name for name in split_values(broken) if name]
    if broken and not excluded_names:
        raise click.UsageError("--broken needs a name.")
    refuse_overwriting([output], force)

    case_base, adapter = read_case_base(cases, domain), None
    if agent:
        adapter = AdaptationAgent.load(agent, case_base.domain)
    result = (workflows.answer if query else workflows.adapt)(
        workflow_path, case_base, excluded_names, adapter
    )
    if output:
        result.save(output)
    retained_path = case_base.retain_case(result.adapted, result.excluded) if retain else None
    if as_json:
        files = [str(output)] if output else []
        print_json(
            result.as_json() | {"retained": retained_path and str(retained_path), "files": files}
        )
        return
    if agent and result.method != "agent":
        click.echo("The agent found no adaptation, so search was used.")
    if query and not result.retrieved:
        click.echo("No case can be made to do the query's steps, so the query itself is adapted.")
    _print_adaptation(result)
    click.echo(f"Wrote {output}." if output else "Nothing was written: name a file with -o.")
    if retain:
        click.echo(
            f"Retained it as {retained_path}." if retained_path else "The cases have it already."
        )


def _print_adaptation(result: Adaptation) -> None:
    if result.retrieved:
        similarity = f"{result.retrieved.similarity:.3f}"
        click.echo(f"Retrieved {result.source.document.file}, with a similarity of {similarity}.")
    if result.source_violations:
        click.echo(f"{result.source.name} had violations of its own, which are fixed too:")
        for violation in result.source_violations:
            click.echo(f"  line {violation.location.line}: {violation.message}")
    for change in result.changes:
        click.echo(f"{change.operation:<8}{change.old or change.new}")
        if change.old and change.new:
            click.echo(f"{'with':>7} {change.new}")
    change_summary = (
        format_count(len(result.changes), "change") if result.changes else "No change is needed"
    )
    click.echo(
        f"{change_summary}. The similarity to {result.query.name} is {result.similarity:.3f}."
    )
