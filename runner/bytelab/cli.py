"""The `bytelab` command. Each module of bytelab.commands is one subcommand."""

import gc
import importlib
import pkgutil
import signal
import sys

import click

from bytelab import commands
from bytelab.terminal.streams import protect_streams
from bytelab_analysis.errors import InputError, suggest

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # the default of 700 slows the imports and a long run's sums


class _Subcommands(click.Group):
    """Loads a module only when it is needed, which keeps --help and completion quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return sorted(m.name.rstrip("_").replace("_", "-") for m in modules if m.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (names := self.list_commands(ctx)):
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command '{cmd_name}'; {suggest(cmd_name, names)}")
        name = f"{cmd_name}_" if cmd_name in ("import", "list") else cmd_name.replace("-", "_")
        found: click.Command = importlib.import_module(f"{commands.__name__}.{name}").command
        return found


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bytelab")
def cli() -> None:
    """Measure how fast this Linux machine moves bytes, and learn why. Start with bench-all."""


def _run() -> int:
    try:
        status = cli.main(prog_name="bytelab", standalone_mode=False)
        sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except InputError as error:
        print(f"bytelab: {error}", file=sys.stderr)
        return 2
    except (click.Abort, KeyboardInterrupt):
        print("bytelab: interrupted", file=sys.stderr)
        return 130
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"bytelab: {where}{error.strerror or error}", file=sys.stderr)
        return 1


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    protect_streams()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = _run()
    gc.freeze()  # or Python would search every module for cycles before it exits
    sys.exit(status)
