"""The files that release 0.1.0 wrote to a folder. It left no list, so they are known by their look."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from landsat_bench.storage.keys import make_key

_WHOSE = b"edition,dataset,backbone,protocol,probe,"
_RESULTS = {
    "results.csv": _WHOSE
    + b"metric,value,ci_low,ci_high,n_train,n_test,n_missing,solver,converged,k,c,status,"
    b"beats_prior,collapsed,simulated,edition_name\n",
    "per-class.csv": _WHOSE + b"class,metric,value\n",
    "label-efficiency.csv": _WHOSE + b"fraction,seed,n_train,value,converged,metric\n",
    "drift.csv": _WHOSE + b"paper,paper_probe,value,metric,n_train,n_test\n",
}
# A file that has no header of ours is known by its name, and by this within its first bytes.
_BESIDE_RESULTS = {
    r"results\.md": b"| Backbone ",
    r"results\.parquet|tables/table[123]\.parquet": b"PAR1",
    r"report\.html": b"<title>Landsat-Bench results</title>",
    r"tables/table[123]\.tex": b"\\begin{table}\n\\centering\n\\caption{",
    r"plots/\d+-(scores|map|acquisition|(drift|label-efficiency)-(knn|linear))\.png": b"Matplotlib",
    r"plots/\d+-(scores|(drift|label-efficiency)-(knn|linear))\.pdf": b"%PDF",
}
_SAMPLES = (
    b"id,status,reason,item_id,acquired,step,valid_ratio,cloud_ratio,location,lon,lat,start,end,"
    b"labels,split,primary,product_id,days_from_target,scene_cloud,shadow_ratio,snow_ratio,"
    b"passed_over,simulated,epsg,height,width,file\n"
)
_TAGS = re.compile(
    rb'<GDALMetadata>.*<Item name="id">([^<]*)</Item>.*<Item name="valid_ratio">'
    rb'.*role="description">SR_B7<',
    re.DOTALL,
)
_ENDS = 1 << 14


def old_result_files(folder: Path) -> Iterator[str]:
    ours = [name for name, header in _RESULTS.items() if _start(folder / name).startswith(header)]
    yield from ours
    if "results.csv" in ours:
        for path in (*folder.glob("re*"), *folder.glob("tables/*"), *folder.glob("plots/*")):
            name = path.relative_to(folder).as_posix()
            for pattern, sign in _BESIDE_RESULTS.items():
                if re.fullmatch(pattern, name) and sign in _start(path)[:1024]:
                    yield name


def old_export_files(folder: Path) -> Iterator[str]:
    if not _start(folder / "samples.csv").startswith(_SAMPLES):
        return
    yield "samples.csv"
    items = _items(folder)
    if items is not None and all(_is_kept_item(item) for item in items):
        yield "items.json"
    for path in folder.glob("*.tif"):
        # A chip under another name is the user's copy.
        if (tags := _TAGS.search(_both_ends(path))) and _is_named_for(path, tags[1]):
            yield path.name


def old_demo_files(folder: Path) -> Iterator[str]:
    """The catalogue and the scenes, whose number depends on the year that they were written in."""
    items = _items(folder)
    if items and all(re.fullmatch(r"SIMULATED_L[89]_\d{8}", str(item.get("id"))) for item in items):
        yield "items.json"
        for path in folder.glob("scenes/SIMULATED_L[89]_*/*.TIF"):
            yield path.relative_to(folder).as_posix()


def old_step_outputs(folder: Path) -> Iterator[str]:
    if re.fullmatch(rb".+/plans/[0-9a-f.]+\.json", _start(folder / "plan")):
        yield "plan"
    for name in ("shards", "cpu-jobs", "gpu-jobs"):
        if re.fullmatch(rb"\[[\d, ]*\]", _start(folder / name)):
            yield name


def _items(folder: Path) -> list[dict[str, Any]] | None:
    path = folder / "items.json"
    if _start(path).startswith(b'{"type": "FeatureCollection", "features": ['):
        with suppress(ValueError, TypeError):
            return list(map(dict, json.loads(path.read_bytes())["features"]))
    return None


def _is_kept_item(item: dict[str, Any]) -> bool:
    fields = ["type", "stac_version", "id", "geometry", "bbox", "properties", "links", "assets"]
    return list(item) == fields and "landsat_bench:simulated" in item["properties"]


def _is_named_for(path: Path, tag: bytes) -> bool:
    # GDAL escapes a tag twice. A name with `~` was shortened, and ends in a hash of the id.
    sample_id = html.unescape(html.unescape(tag.decode(errors="replace")))
    return unquote(path.stem) == sample_id or path.stem.endswith(f"~{make_key(sample_id)}")


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_ENDS)


def _both_ends(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(len(start), path.stat().st_size - _ENDS))
        return start + file.read()
