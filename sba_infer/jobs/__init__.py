"""File in, file out: encoding, scoring, indexing, searching and de-duplicating."""
