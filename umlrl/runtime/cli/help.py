"""Groups commands and options in `--help`, so that the most used ones come first."""

import click

_SECTIONS = {
    "Start with": ("check", "generate", "train", "simulate"),
    "Analyze a model or a policy": ("solve", "evaluate", "verify", "report", "compare", "sweep"),
    "Deploy a controller": ("run", "export", "heal"),
    "Work on a model's files": ("eval", "init", "convert"),
}


class AdvancedOption(click.Option):
    """An option that is listed under "Advanced options"."""


class CommonOption(click.Option):
    """An option that has the same meaning in many commands."""


class SectionedGroup(click.Group):
    """A group that lists its commands by purpose."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write one section for each purpose."""
        listed_names = {name for names in _SECTIONS.values() for name in names}
        other_names = tuple(name for name in self.commands if name not in listed_names)
        name_width = max(map(len, self.commands))
        for title, names in (*_SECTIONS.items(), ("More", other_names)):
            commands = [self.commands[name] for name in names if name in self.commands]
            rows = [
                (f"{command.name:{name_width}}", command.get_short_help_str(100))
                for command in commands
            ]
            _write_section(formatter, title, rows)


class SectionedCommand(click.Command):
    """A command that lists its main, advanced and common options separately."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write one section for each class of option."""

        def list_rows(option_class: type[click.Option]) -> list[tuple[str, str]]:
            options = (option for option in self.params if type(option) is option_class)
            return [row for option in options if (row := option.get_help_record(ctx))]

        _write_section(formatter, "Options", list_rows(click.Option))
        _write_section(formatter, "Advanced options", list_rows(AdvancedOption))
        _write_section(formatter, "Common options", sorted(list_rows(CommonOption)))


def _write_section(formatter: click.HelpFormatter, title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows)
