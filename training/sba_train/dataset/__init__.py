"""From the user's rows to batches: inputs, pairs, corpus, batches, in that order."""
