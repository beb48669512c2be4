"""The config that repeats a run on another machine."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from landsat_bench.config.schema import change_locations
from landsat_bench.formats.run_record import RunRecord, Versions
from landsat_bench.storage import files

CONFIG_FILE = "resolved-config.yaml"


def local_root(config: Mapping[str, Any]) -> str:
    """The deepest folder that holds all of a config's local files."""
    folders = []

    def note(place: str) -> str:
        if files.is_local(place):
            folders.append(os.path.dirname(place))
        return place

    change_locations(config, note)
    return os.path.commonpath(folders) if folders else os.sep


def without_root(text: str, root: str) -> str:
    """A message or a path, with the paths below `root` made relative to it."""
    return re.sub(rf"""(?<![^\s'"(]){re.escape(os.path.join(root, ""))}(?=\S)""", "./", text)


def versions_text(versions: Versions) -> str:
    return ", ".join(f"{name} {value}" for name, value in versions.libraries.items())


def resolved_config(config: Mapping[str, Any], record: RunRecord, folder: str) -> str:
    """With every default written out, paths that start at `folder`, and each weights file pinned."""

    def relative(place: str) -> str:
        if not files.is_local(place):
            return place
        path = os.path.relpath(place, folder)
        return path if path.startswith(f"..{os.sep}") else os.path.join(".", path)

    settled = _without_none(change_locations(config, relative))
    digests = {model.name: model.sha256 for model in record.models}
    for entry in settled["backbones"]:
        if digest := digests[entry["name"]]:
            entry["sha256"] = digest

    as_of = "" if record.edition == "paper" else f" --as-of {record.as_of}"
    comments = [f"To repeat the run: landsat-bench run {CONFIG_FILE}{as_of}"]
    # As JSON, because a name may hold a character that ends a YAML line.
    comments += [
        f"{json.dumps(model.name)} was a model in memory, which no config can name."
        for model in record.models
        if model.is_in_memory
    ]
    comments.append("The results were computed with:")
    comments += [
        f"  {json.dumps(one.backbone)} on {json.dumps(one.datasets)}, {' and '.join(one.probes)}:"
        f" {versions_text(one)}"
        for one in record.versions
    ]
    header = "".join(f"# {line}\n" for line in comments)
    return header + yaml.safe_dump(settled, sort_keys=False, allow_unicode=True)


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value
