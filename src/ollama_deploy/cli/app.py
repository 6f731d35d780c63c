"""The `ollama-deploy` command."""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from ollama_deploy.errors import DeployError

# Each is the function of that name in the module of that name.
COMMANDS = (
    "init",
    "plan",
    "estimate",
    "compare",
    "models",
    "cost",
    "status",
    "clients",
    "bench",
    "tunnel",
    "hardware",
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # slow to import

        print(f"ollama-deploy {version('ollama-deploy')}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Print this program's version.", callback=_print_version)


def _program(version: Annotated[bool, _VERSION] = False) -> None:
    """Size a model for a machine, and deploy Ollama there with Ansible."""


def main() -> None:
    app = typer.Typer(
        callback=_program,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Imports are most of a command's time, so only the one that is named is loaded.
    for name in [word for word in sys.argv[1:2] if word in COMMANDS] or COMMANDS:
        app.command(name)(getattr(import_module(f"ollama_deploy.cli.{name}"), name))
    if isinstance(sys.stdout, io.TextIOWrapper):  # bars and currencies, in a locale without them
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="ollama-deploy")
    except DeployError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
