"""How a model or a search does on labelled data: its figures and its worst mistakes."""
