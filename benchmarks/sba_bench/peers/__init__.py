"""What a user might choose in our place: other runtimes, other models and other segmenters."""
