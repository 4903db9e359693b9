"""What the launchers share: each starts a cluster, runs one topictree command on it, and stops it."""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml


def parse_with_command(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("command", nargs=argparse.REMAINDER, help="topictree's arguments, as in: run SOURCE --out RUN")
    return parser.parse_args()


def require_command(parser: argparse.ArgumentParser, command: list[str]) -> None:
    if not command:
        parser.error("give a topictree command after the options, as in: run SOURCE --out RUN")
    if any(word.partition("=")[0] in ("--scheduler", "--workers") for word in command):
        parser.error("this starts the cluster itself, so leave --scheduler and --workers out of the command")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def worker_environment() -> dict[str, str]:
    configuration = yaml.safe_load(Path(__file__).with_name("dask.yaml").read_text(encoding="utf-8"))
    variables = configuration["distributed"].pop("nanny")["pre-spawn-environ"] | _as_variables(configuration, "DASK_")
    return {name: str(value) for name, value in variables.items()}


def _as_variables(settings: dict[str, Any], prefix: str) -> dict[str, Any]:
    """As Dask reads its settings from the environment."""
    variables = {}
    for key, value in settings.items():
        name = prefix + key.upper().replace("-", "_")
        variables |= _as_variables(value, f"{name}__") if isinstance(value, dict) else {name: value}
    return variables


def run_topictree(command: list[str], scheduler: str) -> int:
    return subprocess.call([sys.executable, "-m", "topictree", *command, "--scheduler", scheduler])
