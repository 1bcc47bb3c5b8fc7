"""The command line: one file a command, each of which parses, calls and prints."""

from importlib import import_module
from typing import Any

import click

from cmfsep.cli.common import print_error
from cmfsep.errors import CmfsepError
from cmfsep.signals import exit_on_termination

COMMANDS = ("train", "mix", "separate", "evaluate", "factorize", "inspect", "report")


class _Commands(click.Group):
    """Imports only the command that is run, and turns failures into one line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"cmfsep.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with exit_on_termination():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # the reader has left, as `head` does; click exits quietly
        except (CmfsepError, OSError, MemoryError) as error:
            print_error(error)
            ctx.exit(1)
        except KeyboardInterrupt:
            print_error("interrupted")
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="cmfsep", prog_name="cmfsep")
def main() -> None:
    """Separate a recording into its sources, learned from a minute of clean audio each.

    \b
      cmfsep train anna.wav -o anna.npz
      cmfsep train ben.wav -o ben.npz
      cmfsep separate both.wav -b anna.npz -b ben.npz -o stems
    """
