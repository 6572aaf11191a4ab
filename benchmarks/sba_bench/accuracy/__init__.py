"""The papers' experiments, and the accuracy of the default recipe."""
