"""The job as an Argo DAG. `python -m workflows` renders it."""
