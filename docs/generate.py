"""Writes the pages that derive from the code. Run it with `make docs`."""

import inspect
import json
from collections import defaultdict
from pathlib import Path

from stream_detector.cli.main import COMMANDS, function_of
from stream_detector.cli.options import groups_of, shown_default
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.settings.sources import flag, keys

INTRODUCTION = """\
# Settings

<!-- Written by `make docs` from stream_detector/settings. -->

Each option is a flag, a variable and a key in a YAML file. A flag outranks a variable, which outranks the file.

| flag | variable | in the file given to `--config` |
| --- | --- | --- |
| `--alert-topic alerts` | `STREAM_DETECTOR_ALERT_TOPIC=alerts` | `alert_topic: alerts` |
| `--topic a --topic b` | `STREAM_DETECTOR_TOPIC=a,b` | `topic: [a, b]` |
| `--kafka acks=all` | `STREAM_DETECTOR_KAFKA`, with one `KEY=VALUE` a line | `kafka: {acks: all}` |

`KEY=VALUE` options are merged from all three. One file may serve several commands; a key that no command has is
an error. Results go to standard output, and progress and logs to standard error.
"""


def settings_page():
    commands_of = defaultdict(list)
    for name in COMMANDS:
        for group in groups_of(function_of(name)).values():
            commands_of[group].append(f"`{name}`")
    sections = [INTRODUCTION]
    for group, commands in commands_of.items():
        lines = [
            f"## {inspect.getdoc(group)}: {', '.join(commands)}",
            "",
            "| option | meaning |",
            "| --- | --- |",
        ]
        for name, key in keys(group).items():
            field = group.model_fields[name]
            meaning = (
                f"{field.description} {shown_default(field)}".strip().replace("|", r"\|").replace("<", r"\<")
            )
            lines.append(f"| `{flag(key)}` | {meaning} |")
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def pages():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Alert.model_json_schema()}
    return {"settings.md": settings_page(), "alert.schema.json": json.dumps(schema, indent=2) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
