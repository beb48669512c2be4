"""The stored records, which the steps hand each other. docs/store.md describes each."""
