"""Makes the ready-made model base-2, by distilling its teachers on a folder of texts."""
