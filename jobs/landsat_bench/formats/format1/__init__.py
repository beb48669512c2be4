"""All that knows store format 1 and the folders of release 0.1.0. It is frozen.

It presents those objects as current records and rewrites none, so a read-only store opens.
Change it only to follow the records that it returns. `tests/format-1` holds it to its values.
"""
