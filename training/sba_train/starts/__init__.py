"""The former name of `initialization`, until its importers have moved."""
