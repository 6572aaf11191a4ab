"""From the user's rows to batches: given, splits, pairs, corpus, batches, in that order."""
