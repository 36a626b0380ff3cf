"""The `halpnorm` command: its subcommands, and what its exit codes mean."""

import sys
import warnings
from importlib import import_module

import typer

from halpnorm.cli.output import say
from halpnorm.errors import InputError

COMMANDS = ("solve", "certify", "simulate", "norms", "check", "tails", "compare")


def main(arguments: list[str] | None = None) -> None:
    """Exits with 2 on bad input, with 1 on a missed tolerance, and with 130 on Ctrl-C."""
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Fixed points of non-expansive maps from one Markov trajectory.")(
        lambda: None
    )
    # Loading only the command that was asked for saves most of the start-up time.
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        app.command(name)(import_module(f"halpnorm.cli.{name}").command)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", stderr=True)
        try:
            app(arguments, prog_name="halpnorm")
        except InputError as error:
            say(f"error: {error}", stderr=True)
            sys.exit(2)
