"""The layout of a command's `--help`, without Typer's braces, Python types and ranges."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


class Command(TyperCommand):
    """A command whose help names each value by its metavar alone."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_label(each) for each in self.params if isinstance(each, TyperArgument))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            heading = "Arguments" if isinstance(each, TyperArgument) else "Options"
            sections.setdefault(heading, []).append((_label(each), _about(each)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def _label(param: Any) -> str:
    if isinstance(param, TyperArgument):
        return str(param.metavar)
    names = ", ".join(sorted(param.opts, key=len))
    return names if param.is_flag else f"{names} {param.metavar}"


def _about(param: Any) -> str:
    if isinstance(param, TyperArgument) or param.is_flag or (param.default is None and not param.required):
        return str(param.help)
    return f"{param.help} [{'required' if param.required else f'default: {param.default}'}]"
