"""python -m sba_train.pretrain CORPUS"""

from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH
from sba_infer.cli.output import print_table, printable
from sba_infer.errors import require
from sba_infer.system import command_line
from sba_train.api import run_folder


@click.command(cls=Command)
@click.argument("corpus", type=PATH)
@click.option("--out", type=PATH, default="base.pt", help="The checkpoint to write.")
def main(corpus: Path, out: Path) -> None:
    """Make base-2 from the texts in CORPUS. Run it again to resume after a stop.

    CORPUS has text/NAME.txt, a text a line, and may have English texts with their Chinese in
    parallel/NAME.tsv. Either may be compressed as .xz.
    """
    require("torch", "train")
    from sba_train.checkpoint import FORMAT
    from sba_train.pretrain.recipe import pretrain

    FORMAT.output.check(out)
    checkpoint = pretrain(corpus, run_folder(out))
    checkpoint.save(out)
    click.echo("On the held-out examples:")
    print_table(None, [*checkpoint.validation.items(), ("threshold", checkpoint.threshold)])
    click.echo("\n" + printable(f"Wrote {out}. Next: sba-export {command_line(out)}"))


if __name__ == "__main__":
    main()
