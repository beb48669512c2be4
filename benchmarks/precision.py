"""What half precision does to the Illinois scores, on whichever device there is.

python benchmarks/precision.py [float16|bfloat16|auto] [BACKBONE ...]
"""

import sys

import landsat_bench
from common import DATA, scratch, show


def main(precision: str, backbones: list[str]) -> None:
    tables = {"single": "samples.csv", "multi": "samples-multilabel.csv"}
    datasets = [
        {"name": name, "samples": DATA / "illinois" / file, "chip_size": 22}
        for name, file in tables.items()
    ]
    with scratch() as folder:
        config = {
            "store": folder,
            "catalog": DATA / "illinois/items.json",
            "datasets": datasets,
            "backbones": backbones,
        }
        exact, rounded = (
            landsat_bench.run(config | {"precision": choice}).query("headline")
            for choice in ("float32", precision)
        )
    rows = exact[["dataset", "backbone", "probe"]].assign(change=rounded["value"] - exact["value"])
    show(rows[rows["backbone"].isin(backbones)].to_dict("records"))


if __name__ == "__main__":
    main(
        sys.argv[1] if sys.argv[1:] else "auto",
        sys.argv[2:] or ["resnet18-imagenet", "resnet50-imagenet", "vit-s16-imagenet"],
    )
