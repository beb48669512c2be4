"""Identity: the few named fields that change a result, and a revision for each algorithm.

Every key of reusable work is made here. A field that is None is left out, so a new option
changes no key until it is used. Later work is keyed by the content that earlier work gave, so
a raised revision makes again only what it really changes.
"""

from collections.abc import Iterable

from landsat_bench.domain import protocols, rules
from landsat_bench.domain.backbones import Backbone, Precision
from landsat_bench.domain.protocols import Probe, Solver
from landsat_bench.domain.rules import Rules
from landsat_bench.storage.keys import digest_of, make_key

# The length of each of the three parts of a scene's fingerprint.
FINGERPRINT_PART = 12

# Raise one whenever its code would give another result for the same inputs.
REVISIONS = {
    "source": 1,  # Reading the paper's datasets into tables.
    "samples": 3,  # Reading users' tables and maps, subsets and splits.
    "chips": 1,  # The scene rules, the tile reader and the 224 px copy.
    "manifest": 3,  # What is counted, and the band statistics.
    "zonal": 1,
    "network": 1,  # Loading, preprocessing and pooling.
    "size": 1,  # Counting parameters and operations.
    "inputs": 1,  # From features to the probes' inputs, and the baselines.
    "knn": 1,
    "newton": 1,
    "sag": 1,
    "metrics": 1,
    "intervals": 1,  # The squares, the draws and what is made of them.
    "inspection": 1,  # The plane, the neighbours of mistakes, and suspect labels.
    "curves": 2,
    "drift": 1,
    "report": 3,
}


def algorithm(name: str) -> dict[str, object]:
    """A revision, and the constants whose change would otherwise need one."""
    constants: dict[str, dict[str, object]] = {
        "chips": {
            "days": [rules.STEP_DAYS, rules.WIDEST_DAYS],
            "cloud": [rules.CLEAR_CLOUD, rules.MOST_CLOUD],
            "valid": rules.LEAST_VALID,
        },
        "knn": {"k": [protocols.PAPER_K, *protocols.TUNED_K]},
        "newton": {"c": [protocols.PAPER_C, *protocols.TUNED_C]},
        "sag": {"c": [protocols.PAPER_C, *protocols.TUNED_C]},
        "curves": {"fractions": protocols.FRACTIONS},
    }
    return {"revision": REVISIONS[name], **constants.get(name, {})}


def key(name: str, /, **fields: object) -> str:
    """The key of what an algorithm makes from these fields."""
    given = {field: value for field, value in fields.items() if value is not None}
    return make_key(name, algorithm(name), given)


def scope(chosen_by: Rules, api: tuple[str, str] | None) -> str:
    """What many chips' keys share. `api` is an address and a collection.

    A catalogue that is a file is in each chip's own key, through that chip's candidates.
    """
    return key(
        "chips",
        edition=chosen_by.edition,
        bands=chosen_by.bands,
        chip_size=chosen_by.chip_size,
        max_chip_cloud=chosen_by.max_chip_cloud,
        api=api and (api[0].rstrip("/"), api[1]),
    )


def model(backbone: Backbone, precision: Precision) -> str:
    """What changes a chip's features: never a name, a path, a device or a batch size."""
    if backbone.family == "zonal":
        return key("zonal", bands=backbone.bands)
    scaling = backbone.scaling
    return key(
        "network",
        family=backbone.family,
        architecture=backbone.architecture,
        weights=backbone.weights_object and digest_of(backbone.weights_object),
        code=backbone.code_sha256,
        version=backbone.version,
        prefix=backbone.prefix,
        ignore_keys=backbone.ignore_keys,
        rgb_weights=backbone.rgb_weights,
        bands=backbone.bands,
        scaling=scaling and (scaling.mean, scaling.std, scaling.clip),
        input_size=backbone.input_size,
        reads_native=backbone.reads_native or None,
        pooling=backbone.pooling,
        precision=precision,
    )


def probe(name: Probe, protocol: protocols.Protocol, solver: Solver, seed: int) -> str:
    """What changes a probe's predictions, beside its features and labels."""
    uses_sag = solver == "sag"
    return key(
        "knn" if name == "knn" else solver,
        protocol=protocol,
        inputs=algorithm("inputs"),
        # SAG gets features that are not centred, and kNN shares them.
        centred=not uses_sag,
        seed=seed if uses_sag and name == "linear" else None,
        chosen_by=algorithm("metrics") if protocol == "tuned" else None,
    )


def lineage(paper: str, backbone: Backbone, model: str, features: Iterable[str], probe: str) -> str:
    """What all editions of one experiment share, given the paper edition's dataset and features."""
    return key(
        "drift",
        paper=paper,
        model=model,
        # A factory's key does not show its imports, and its features do.
        features=sorted(map(digest_of, features)) if backbone.family == "factory" else None,
        probe=probe,
        metrics=algorithm("metrics"),
    )
