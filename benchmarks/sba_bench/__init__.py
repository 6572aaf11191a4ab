"""The benchmarks and the demo. Their commands are public; the modules are private."""
