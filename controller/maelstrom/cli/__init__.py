"""The `maelstrom` command. Each subcommand imports what it needs, so that all start quickly."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from maelstrom.cli import (
    acting,
    configuring,
    exporting,
    founding,
    link,
    plan,
    rack,
    running,
    selftest,
    watching,
)
from maelstrom.model.errors import MaelstromError

# The lab adds its commands here, so that the controller need not know of it.
PLUGINS = "maelstrom.commands"
_COMMANDS: list[click.Command] = [
    *(founding.init, exporting.export, plan.plan, link.link, rack.rack),
    *(running.check, running.run, running.helper, running.wire_command),
    *(running.up, running.down, running.compile_command, running.pcap),
    *(watching.status, watching.doctor, watching.events, selftest.selftest),
    *(configuring.peer, configuring.channel, configuring.config, configuring.reload),
    *(acting.bypass, acting.observe, acting.reset, acting.flush),
]
_FILE = click.Path(path_type=Path)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *entry_points(group=PLUGINS).names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((point.load() for point in entry_points(group=PLUGINS, name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MaelstromError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="maelstrom-fec")
@click.option("--api", envvar="MAELSTROM_API", metavar="URL", help="A controller elsewhere.")
@click.option("--token-file", envvar="MAELSTROM_TOKEN_FILE", type=_FILE, help="Holds its token.")
@click.option("--ca", envvar="MAELSTROM_CA", type=_FILE, help="Signed its certificate.")
def main(**_: object) -> None:
    """Mask packet loss on long links."""
