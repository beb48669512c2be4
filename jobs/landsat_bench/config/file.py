"""Reading a config from YAML, with errors that name the file and the key."""

from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from landsat_bench.config.schema import Config
from landsat_bench.errors import InputError
from landsat_bench.storage import files
from landsat_bench.storage.network import redact

NULLS = ("", "~", "null")
# Any other key that is null counts as left out. These would then keep a base's, which is not "none".
NEVER_NULL = {
    "weights": "Name a file or, to keep them, remove the key. For random weights, use a `factory`.",
    "scaling": "Write `scaling: none` for raw numbers or, to keep it, remove the key.",
}


class _Loader(yaml.BaseLoader):
    """Leaves all typing to pydantic, so that `name: 007` and `name: no` stay text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(
                    f"line {key.start_mark.line + 1} repeats the key {key.value!r}. Keep one."
                )
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        given = {key: value for key, value in mapping.items() if value not in NULLS}
        return {key: None for key in mapping if key in NEVER_NULL} | given


def load_config(location: str | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config and make its paths absolute. Overrides that are empty are ignored."""
    fields = _read_yaml(location) if location else {}
    for key, value in (overrides or {}).items():
        if not value:
            continue
        if key == "store":
            value = files.resolve(value, ".")
        elif key in ("datasets", "backbones"):
            value = _pick(fields.get(key), value)
        fields[key] = value
    folder = files.folder_of(location) if location else "."
    return parse_config(fields, redact(location) if location else "options", folder)


def parse_config(fields: Mapping[str, Any], source: str, folder: str) -> Config:
    config = validate(Config, fields, source)
    for entry in config.backbones:
        for key, fix in NEVER_NULL.items():
            is_null = key in entry.model_fields_set and not getattr(entry, key)
            if is_null and (entry.built_in or entry.torchgeo):
                raise InputError(
                    f"{source}: backbone {entry.name!r} has `{key}: null`, and would still get the"
                    f" {key} of {entry.built_in or entry.torchgeo}. {fix}"
                )
    return config.with_locations(lambda place: files.resolve(place, folder))


def validate[Model: BaseModel](model: type[Model], fields: Mapping[str, Any], source: str) -> Model:
    try:
        return model.model_validate(dict(fields))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(
                str(part + 1 if isinstance(part, int) else part) for part in problem["loc"]
            )
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "missing":
                message = "this key is required. Add it."
            elif problem["type"] != "value_error" and isinstance(problem["input"], str):
                message += f", not {redact(problem['input'])!r}."
            problems.append(": ".join(filter(None, (source, key, message))))
        raise InputError("\n".join(problems)) from None


def _pick(defined: Any, names: str) -> list[Any]:
    """Names from the command line, as the config defines them where it does."""
    entries = defined if isinstance(defined, list) else []
    by_name = {entry.get("name"): entry for entry in entries if isinstance(entry, dict)}
    return [by_name.get(name, name) for name in names.replace(", ", ",").split(",")]


def _read_yaml(location: str) -> dict[str, Any]:
    with files.local_copy(location) as path:
        try:
            fields = yaml.load(path.read_bytes(), _Loader)
        except yaml.MarkedYAMLError as error:
            # YAML's own message quotes the line, which may hold a signed URL.
            line = error.problem_mark.line + 1 if error.problem_mark else "?"
            raise InputError(
                f"{redact(location)}, line {line}: not valid YAML: {error.problem}."
            ) from None
        except (yaml.YAMLError, OSError) as error:
            raise InputError(f"{redact(location)}: not valid UTF-8 YAML: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{redact(location)} must hold keys such as `store: ./store`.")
    return fields
