"""The command line: one file a command, each of which parses, calls and prints."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from cmfsep.cli.common import open_closed_streams, print_error, refuse_repeats, with_levels_joined
from cmfsep.errors import CmfsepError
from cmfsep.system.memory import share_one_heap
from cmfsep.system.signals import stoppable

COMMANDS = ("separate", "debleed", "live", "train", "inspect", "mix", "evaluate", "report", "factorize")


class _Commands(click.Group):
    """Imports only the command that is run, and turns failures into one line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"cmfsep.cli.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and any("--level" in option.opts for option in command.params):
            words = with_levels_joined(words)
        is_shell_completion = ctx.resilient_parsing
        if command and not is_shell_completion:
            refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        share_one_heap()
        # Python would otherwise spend 30 ms of its exit looking for cycles among all of its modules' objects.
        atexit.register(gc.freeze)
        # By default, idle BLAS threads spin for 0.1 s.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
        open_closed_streams()
        try:
            with stoppable():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # The reader has left, as `head` does, and click exits quietly.
        except (CmfsepError, OSError, MemoryError) as error:
            print_error(error)
            ctx.exit(1)
        except KeyboardInterrupt:
            print_error("interrupted")
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="cmfsep", prog_name="cmfsep")
def main() -> None:
    """Separate a recording into its sources, with no GPU and no model to download.

    \b
      cmfsep separate interview.m4a -o stems

    That writes talker-1.wav and so on, one for each voice, into stems/interview. Labels for a few turns, or a
    clean sample of a voice, give the stems their names and help to tell the voices apart:

    \b
      cmfsep separate meeting.wav --labels marks.txt -o stems
      cmfsep separate both.wav -b anna.wav -b ben.wav -o stems
    """
