"""Hashes: the keys that name work, and the digests that guard content."""

import hashlib
import json
import secrets
from datetime import UTC, datetime, timedelta

import xxhash
from pydantic import BaseModel, ConfigDict

KEY_LENGTH = 24
EPOCH = datetime.fromtimestamp(0, UTC)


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


def short_hash(data: bytes | memoryview, seed: int = 0) -> int:
    """64 bits, so that millions of them are one array of numbers."""
    return xxhash.xxh3_64_intdigest(data, seed)


def time_key(moment: datetime) -> str:
    """A new key that sorts by time."""
    return f"{(moment - EPOCH) // timedelta(microseconds=1):016x}{secrets.token_hex(4)}"


def time_of(key: str) -> datetime:
    return EPOCH + timedelta(microseconds=int(key[:16], 16))
