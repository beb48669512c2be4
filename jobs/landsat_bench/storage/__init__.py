"""Stores, objects, keys, files and the network. Nothing here knows about Landsat."""
