"""The `sba` command."""

from importlib.metadata import entry_points

import click

from sba_infer.cli.bulk import encode, score
from sba_infer.cli.classify import classify
from sba_infer.cli.cluster import cluster
from sba_infer.cli.command import Verbatim
from sba_infer.cli.dedup import dedup
from sba_infer.cli.evaluate import evaluate
from sba_infer.cli.pairs import explain
from sba_infer.cli.search import index, search
from sba_infer.cli.serve import serve
from sba_infer.cli.triton import triton

_GROUP = "sba_infer.commands"


class _Commands(Verbatim, click.Group):
    """Adds the other packages' commands, which this package knows only as entry points."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group=_GROUP).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((point.load() for point in entry_points(group=_GROUP, name=cmd_name)), None)


_OWN = [classify, cluster, dedup, encode, evaluate, explain, index, score, search, serve, triton]


@click.group(cls=_Commands, commands=_OWN)
@click.version_option(package_name="sba-infer")
def main() -> None:
    """Tell whether two short texts, Chinese or English, mean the same.

    Start with `sba demo`.
    """
