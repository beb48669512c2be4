"""Hashes: the keys that name work, and the digests that guard content."""

import hashlib
import json

import xxhash
from pydantic import BaseModel, ConfigDict

KEY_LENGTH = 24


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


def make_key(*parts: object) -> str:
    """Hash JSON values, models and bytes."""

    def plain(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        return sha256(value) if isinstance(value, bytes) else str(value)

    return sha256(json.dumps(parts, sort_keys=True, default=plain).encode())[:KEY_LENGTH]


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def checksum(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def key_of(name: str) -> str:
    return name.rpartition("/")[2][:KEY_LENGTH]


def digest_of(name: str) -> str:
    return name.rsplit(".", 2)[1]


def derived_key(name: str) -> str:
    """The key of whatever is made from this object alone."""
    return digest_of(name)[:KEY_LENGTH]
