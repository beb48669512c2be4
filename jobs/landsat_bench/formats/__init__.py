"""What the steps hand each other. docs/store.md describes every format."""
