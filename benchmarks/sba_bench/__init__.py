"""The speed benchmark and the demo. Their commands are public; the modules are private."""
