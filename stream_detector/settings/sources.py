"""Gathers settings from flags, variables and a YAML file, in that order of precedence."""

import os
import pkgutil
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, get_origin

import yaml
from pydantic import ValidationError

from stream_detector import settings as package
from stream_detector.errors import UserError, closest, quoted
from stream_detector.settings.base import Settings
from stream_detector.settings.kafka import PROPERTY_NAME

_PREFIX = "STREAM_DETECTOR_"


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text, as flags are. YAML would read the id 007 as 7, and a column named on as true."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def variable(key: str) -> str:
    return _PREFIX + key.upper()


def keys(group: type[Settings]) -> dict[str, str]:
    """Each field's name, and the key that users know it by."""
    return {name: field.alias or name for name, field in group.model_fields.items()}


def load_settings(
    groups: Sequence[type[Settings]], flags: Mapping[str, Any], config: Path | None
) -> list[Settings]:
    """Mappings, such as the Kafka client's properties, are merged; any other value replaces a weaker one."""
    in_file = _read_config(config) if config else {}
    loaded = []
    for group in groups:
        values: dict[str, Any] = {}
        for name, key in keys(group).items():
            sources = (in_file.get(key), os.environ.get(variable(key)) or None, flags.get(name))
            given = [value for value in sources if value is not None]
            field = group.model_fields[name]
            if given and get_origin(field.annotation) is dict:
                mappings = [_as_mapping(key, value, secret=not field.repr) for value in given]
                values[key] = {k: v for mapping in mappings for k, v in mapping.items()}
            elif given:
                values[key] = given[-1]
        loaded.append(validated(group, values))
    return loaded


def validated[Group: Settings](group: type[Group], values: Mapping[str, Any]) -> Group:
    """Build a group, or say which setting is wrong. The value is never shown, as it may be a secret."""
    try:
        return group.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        if not first["loc"]:
            raise UserError(f"{reason}.") from None
        name = flag(str(first["loc"][0]))
        raise UserError(
            f"{name} is required." if first["type"] == "missing" else f"{name}: {reason}."
        ) from None


def _as_mapping(key: str, value: Any, *, secret: bool) -> dict[str, Any]:
    """A YAML mapping, repeated KEY=VALUE flags, or a variable with one KEY=VALUE a line.

    No text of a malformed entry is shown. With `secret` the entries are a client's properties: they may
    include comments, and an odd key is malformed, since a client would quote it and it may hold a password.
    """
    if isinstance(value, dict):
        entries = [(str(name), "=", text) for name, text in value.items()]
    else:
        items = value if isinstance(value, list) else str(value).splitlines()
        entries = [str(item).partition("=") for item in items]
    mapping = {}
    for number, (padded, equals, text) in enumerate(entries, 1):
        name = padded.strip()
        if not (name or equals) or (secret and name.startswith(("#", "!"))):
            continue
        if not equals or (secret and _may_be_secret(name, text)):
            raise UserError(f"{flag(key)}: expected KEY=VALUE in entry {number}.")
        mapping[name] = text
    return mapping


def _may_be_secret(name: str, value: str) -> bool:
    """As `password: abc==` would be, or `abc==` on a line of its own."""
    return not PROPERTY_NAME.fullmatch(name) and not (name.isalpha() and name.islower() and value.strip("="))


def _read_config(path: Path) -> dict[str, Any]:
    """One file may serve several commands, so a key is wrong only if no command has it."""
    try:
        content = yaml.load(path.read_bytes(), _TextLoader) or {}
    except yaml.YAMLError as error:  # its own text quotes the line, which may hold a secret
        mark = getattr(error, "problem_mark", None)
        raise UserError(f"{path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold options as `name: value` lines.")
    values = {str(key).replace("-", "_"): value for key, value in content.items()}
    known = {key for group in all_groups() for key in keys(group).values()}
    for key in values.keys() - known:
        raise UserError(f"{path} has the unknown option {quoted(key)}.{closest(key, known)}")
    return values


def all_groups() -> list[type[Settings]]:
    """Every group that this package declares."""
    modules = [import_module(m.name) for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    members = (member for module in modules for member in vars(module).values())
    return list({m: None for m in members if isinstance(m, type) and issubclass(m, Settings)})
