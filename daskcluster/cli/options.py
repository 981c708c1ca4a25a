"""The job's settings as command-line options."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import click

from daskcluster.jobs.job import OPTIONS
from daskcluster.options import parsers

ARGUMENTS = ("input", "model")


class Command(click.Command):
    """A command whose help lists the options under their settings' groups."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        def heading(option: click.Parameter) -> str:
            return OPTIONS[option.name].heading if option.name in OPTIONS else "Options"

        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        titles = list(dict.fromkeys(map(heading, options)))
        for title, group in groupby(sorted(options, key=lambda each: titles.index(heading(each))), heading):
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
    declared = OPTIONS[name]
    spelled = name.replace("_", "-")
    if declared.parse is parsers.flag:
        return click.option(f"--{spelled}/--no-{spelled}", default=None, help=declared.help)
    more: dict[str, Any] = {}
    if declared.metavar.endswith((",B", ",...")):
        # Given twice, the lists add up; click alone would forget the first.
        more = {"multiple": True, "callback": lambda _, __, lists: ",".join(lists) if lists else None}
    return click.option(
        *filter(None, (declared.short, f"--{spelled}")),
        metavar=declared.metavar,
        required=name == "output",
        help=declared.help
        if declared.default in (None, (), "")
        else f"{declared.help} Default: {declared.default}.",
        **more,
    )
