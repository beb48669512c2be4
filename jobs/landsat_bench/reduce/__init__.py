"""The last step: probes, metrics, tables and the report."""
