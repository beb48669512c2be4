"""Bands, scene rules, editions, labels and backbones. Nothing here reads or writes."""
