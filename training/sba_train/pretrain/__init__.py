"""Makes a ready-made model, such as base-1, by distilling public teachers on a folder of texts."""
