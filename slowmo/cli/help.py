"""Help with the options in groups. Typer's own groups need rich, which is slow to load."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

_Command = Callable[..., None]


def grouped(**headings: str) -> Callable[[_Command], _Command]:
    """Start a group, under its heading, at each of these parameters."""

    def mark(command: _Command) -> _Command:
        vars(command)["headings"] = headings
        return command

    return mark


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings, heading = getattr(self.callback, "headings", {}), "Options"
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            heading = headings.get(param.name, heading if param in self.params else "Options")
            if record := param.get_help_record(ctx):
                is_argument = param.param_type_name == "argument"
                groups["Arguments" if is_argument else heading].append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)
