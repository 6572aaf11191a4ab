"""The HTTP service behind `sba serve`. Only `settings` imports without the `serve` extra."""
