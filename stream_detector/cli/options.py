"""Turns a function that takes groups of settings into a command with a flag for each setting."""

import inspect
import signal
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from stream_detector.settings.base import Settings
from stream_detector.settings.sources import flag, load_settings, variable

_CONFIG = typer.Option("--config", help="YAML file with any of these options.", envvar=variable("config"))


def groups_of(function: Callable[..., None]) -> dict[str, type[Settings]]:
    """The parameters of a command that are groups of settings."""
    return {
        name: parameter.annotation
        for name, parameter in inspect.signature(function).parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Settings)
    }


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Other parameters, such as positional arguments, reach typer as they are."""
    groups = groups_of(function)
    parameters = [p for name, p in inspect.signature(function).parameters.items() if name not in groups]
    plain = [parameter.name for parameter in parameters]
    for group in groups.values():
        parameters += [_option(name, field, group) for name, field in group.model_fields.items()]
    parameters.append(_keyword("config", Annotated[Path | None, _CONFIG]))

    def command(config: Path | None, **given: Any) -> None:
        arguments = {name: given.pop(name) for name in plain}
        flags = {name: value for name, value in given.items() if value not in (None, [])}
        settings = load_settings(list(groups.values()), flags, config)
        _keep_ctrl_c()
        function(**arguments, **dict(zip(groups, settings, strict=True)))

    command.__doc__, command.__annotations__ = function.__doc__, {}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _keep_ctrl_c() -> None:
    """Importing polars hooks the signal. One Ctrl-C then interrupts twice, the second time in the clean-up."""
    import_module("polars")
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _option(name: str, field: FieldInfo, group: type[Settings]) -> inspect.Parameter:
    """Flags are passed on as text, so that pydantic alone checks them."""
    spelling = flag(field.alias or name)
    kind: Any
    if field.annotation is bool:
        kind = bool | None
        spelling += f"/--no-{spelling[2:]}" if field.default is True else ""
    elif get_origin(field.annotation) in (tuple, list, dict):
        kind = list[str] | None
    else:
        kind = str | None
    option = typer.Option(
        spelling,
        help=f"{field.description} {shown_default(field)}".strip(),
        metavar="" if field.annotation is bool else _metavar(field.annotation),
        show_default=False,
        rich_help_panel=inspect.getdoc(group),
    )
    return _keyword(name, Annotated[kind, option])


def shown_default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required."
    default = field.get_default(call_default_factory=True)
    if default is None or isinstance(default, bool) or default in ((), {}, ""):
        return ""
    return f"Default: {','.join(map(str, default)) if isinstance(default, tuple) else default}."


def _metavar(annotation: Any) -> str:
    kinds = {annotation, *get_args(annotation)}
    return "PATH" if Path in kinds else "NUMBER" if kinds & {int, float} else "TEXT"
