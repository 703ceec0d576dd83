"""The deployment files, read with the tools that will read them in use."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
EVERYTHING = "(?s:.*)"


def tool(name):
    """The path of a program that .ci/tools installs."""
    path = shutil.which(name, path=f"{ROOT / '.cache/tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"No {name}: .ci/tools installs it.")
    return path


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compose_services(**variables):
    command = tool("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"
    return json.loads(output_of(*command, cwd=ROOT, env={"HOME": str(Path.home()), **variables}))["services"]


def dockerfile_stages():
    """The (instruction, arguments) of each stage."""
    stages = []
    for line in (DEPLOY / "Dockerfile").read_text().splitlines():
        if line and not line.startswith("#"):
            instruction, arguments = line.split(" ", 1)
            if instruction == "FROM":
                stages.append([])
            stages[-1].append((instruction, arguments))
    return stages


def variables_of(stage, instruction="ENV"):
    return dict(shlex.split(text)[0].split("=", 1) for name, text in stage if name == instruction)


def build_context():
    """What .dockerignore lets through."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("!")]


def rules():
    groups = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    return {rule.get("alert") or rule["record"]: rule for group in groups for rule in group["rules"]}


def dashboards():
    return [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))]


def panels():
    return [panel for page in dashboards() for panel in page["panels"] if panel["type"] != "row"]


def interpolated(query, streams=()):
    """A query as Grafana sends it, with these streams chosen, or all."""
    escaped = [re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", name) for name in streams]
    values = {
        "${job:regex}": EVERYTHING,
        "${stream:regex}": f"({'|'.join(escaped)})" if streams else EVERYTHING,
        "$__rate_interval": "5m",
        "${__range_s}": "1800",
    }
    return re.sub(r"\$\{[^}]*\}|\$\w+", lambda found: values[found[0]], query)
