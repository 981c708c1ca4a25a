"""The job's settings as command-line options."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import click

from daskcluster.jobs import parsing
from daskcluster.jobs.settings import FIELDS, SPECS

ARGUMENTS = ("input", "model")


class Command(click.Command):
    """A command whose help lists the options under their settings' groups."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        def heading(option: click.Parameter) -> str:
            return SPECS[option.name].group if option.name in SPECS else "Options"

        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        for title, group in groupby(options, heading):
            with formatter.section(title):
                formatter.write_dl([record for each in group if (record := each.get_help_record(context))])


def settings(names: Iterable[str]) -> Callable[[Any], Any]:
    """Give a command an option for each named setting. One that is not typed arrives as None."""

    def decorate(command: Any) -> Any:
        for name in reversed([name for name in names if name not in ARGUMENTS]):
            command = _option(name)(command)
        return command

    return decorate


def _option(name: str) -> Callable[[Any], Any]:
    spec, default = SPECS[name], FIELDS[name].default
    spelled = name.replace("_", "-")
    if spec.parse is parsing.flag:
        return click.option(f"--{spelled}/--no-{spelled}", default=None, help=spec.help)
    more: dict[str, Any] = {}
    if spec.parse is parsing.names:
        # Given twice, the lists add up; click alone would forget the first.
        more = {"multiple": True, "callback": lambda _, __, lists: ",".join(lists) if lists else None}
    return click.option(
        *filter(None, (spec.short, f"--{spelled}")),
        metavar=spec.metavar,
        required=name == "output",
        help=spec.help if default in (None, ()) else f"{spec.help} Default: {default}.",
        **more,
    )
