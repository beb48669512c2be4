"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from landsat_bench.storage.store import Store

ConfigFile = Annotated[str, Argument(metavar="CONFIG", help="A YAML config: a path or a URI.")]
StoreOrConfig = Annotated[
    str, Argument(metavar="STORE", help="A store, or a YAML config that names one.")
]
AsOf = Annotated[
    str,
    Option(
        metavar="DATE",
        help="The date that picks the landsat-9 edition. Default: today.",
        show_default=False,
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Copy = Annotated[Path | None, Option(metavar="DIR", help="Also copy the results to this folder.")]
Headline = Annotated[
    str | None, Option("--metric", metavar="NAME", help="The headline metric, such as f1_macro.")
]
Override = Annotated[str, Option(help="In place of the config's.", show_default=False)]
Names = Annotated[
    str,
    Option(metavar="NAMES", help="Comma-separated, in place of the config's.", show_default=False),
]


def is_config(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml"))


def store_of(target: str) -> Store:
    from landsat_bench.config.file import load_config
    from landsat_bench.storage.objects import open_store

    return open_store(load_config(target).store if is_config(target) else target)
