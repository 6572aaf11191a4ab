"""The index: texts in, hits out."""
