"""Finding a store's runs, and reading their chips, embeddings and predictions."""
