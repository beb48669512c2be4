"""kNN, the solvers, metrics and paired tests, on plain arrays."""
