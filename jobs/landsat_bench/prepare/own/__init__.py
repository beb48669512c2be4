"""A user's own table, from any format and spelling to a draft."""
