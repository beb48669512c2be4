"""Format 1's keys. Its work counts only while the algorithm that made it is unchanged."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from landsat_bench.domain import identity
from landsat_bench.domain.backbones import Backbone
from landsat_bench.storage import files
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.network import redact

_C = [1.0, *(10 ** (half / 2) for half in range(-10, 7))]
_CONSTANTS: dict[str, dict[str, object]] = {
    "chips": {"days": [30, 360], "cloud": [10, 20], "valid": 0.8},
    "knn": {"k": [5, 1, 3, 5, 10, 20, 50]},
    "newton": {"c": _C},
    "sag": {"c": _C},
}
_MODEL_FIELDS = {
    *("family", "architecture", "bands", "scaling", "input_size", "pooling", "rgb_weights"),
    *("prefix", "ignore_keys", "version", "code_sha256"),
}
_LARGEST_HASHED = 256 << 20


def is_as_released(*algorithms: str) -> bool:
    return all(
        identity.algorithm(name) == {"revision": 1, **_CONSTANTS.get(name, {})}
        for name in algorithms
    )


def stored_folder(backbone: Backbone, precision: str) -> str:
    """Where format 1 kept a model's embeddings."""
    fields = backbone.model_dump(mode="json", include=_MODEL_FIELDS)
    fields["weights"] = backbone.weights_object and digest_of(backbone.weights_object)
    return f"embeddings/{make_key(fields, 'auto' if backbone.family == 'zonal' else precision)}"


def old_embedding_folder(backbone: Backbone, precision: str) -> str | None:
    """That folder, if its embeddings are still what this release would make."""
    algorithm = "zonal" if backbone.family == "zonal" else "network"
    if is_as_released(algorithm) and not backbone.reads_native:
        return stored_folder(backbone, precision)
    return None


def old_source_fingerprint(location: str, paths: Sequence[str]) -> object:
    """`paths` are the source's files, if it is on this machine."""
    if not files.is_local(location):
        return redact(location)
    if os.path.isfile(location) and os.path.getsize(location) < _LARGEST_HASHED:
        return files.file_digest(Path(location))
    states = ((os.path.basename(path), os.stat(path)) for path in paths)
    return [(name, state.st_size, state.st_mtime_ns) for name, state in states]


def old_source_key(
    name: str | None, published: bool, fingerprint: object, lists: Iterable[str] | None
) -> str | None:
    """The key of a source's table. `lists` are the locations of its split lists."""
    if not is_as_released("source"):
        return None
    listed = lists and [
        files.file_digest(Path(place)) if files.is_local(place) else place for place in lists
    ]
    return make_key(name, published, fingerprint, listed)
