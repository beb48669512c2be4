"""What users write: the config."""
