"""What users write: the config, and a file of catalogue items."""
