"""`python -m sba_train.lexicon CORPUS WORDNET CEDICT`: writes the lexicon into the package."""

from pathlib import Path

import click
from safetensors.numpy import save_file

from sba_infer.conflicts import LEXICON
from sba_train.lexicon import chinese, english, written
from sba_train.lexicon.tables import Lexicon, as_tables

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("corpus", type=_EXISTING)
@click.argument("wordnet", type=_EXISTING)
@click.argument("cedict", type=_EXISTING)
def main(corpus: Path, wordnet: Path, cedict: Path) -> None:
    """CORPUS has text/en-*.txt.xz, WORDNET is WordNet 3.0's folder, and CEDICT is CC-CEDICT.gz."""
    lexicon = Lexicon()
    written.add_closed_classes(lexicon)
    english.add_words(lexicon, corpus, wordnet)
    chinese.add_words(lexicon, cedict)
    written.add_relations(lexicon)
    chinese.add_compound_opposites(lexicon)
    save_file(as_tables(lexicon), LEXICON)
    click.echo(f"Wrote {len(lexicon.entries):,} entries and {len(lexicon.relations):,} relations.")


if __name__ == "__main__":
    main()
