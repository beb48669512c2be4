"""The first and third steps: `prepare.step` makes the plan, and `prepare.seal` the manifests."""
