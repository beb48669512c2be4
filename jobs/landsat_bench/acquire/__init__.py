"""The second step: choosing a scene for each sample, and reading its chip."""
