"""The paper's own figures (Corley, Sharma and Crasto, 2025), and when ours may stand beside them."""

from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.run_record import DatasetRecord, RunRecord

_COLUMNS = [
    (dataset, probe)
    for dataset in ("eurosat-l", "bigearthnet-l", "lc100-l")
    for probe in ("knn", "linear")
]
_TABLE_2 = {
    "zonal-stats": (78.9, 74.1, 64.5, 60.9, 56.3, 62.3),
    "resnet18-imagenet": (76.2, 81.0, 57.5, 70.2, 56.5, 62.1),
    "resnet18-moco": (79.0, 82.8, 61.4, 74.0, 56.9, 61.6),
    "resnet18-simclr": (69.8, 68.5, 51.4, 60.3, 57.7, 63.8),
    "resnet50-imagenet": (76.4, 79.0, 58.3, 71.9, 56.6, 60.6),
    "resnet50-moco": (75.1, 82.5, 59.3, 76.1, 56.2, 60.5),
    "resnet50-simclr": (72.6, 73.5, 53.9, 63.1, 56.8, 62.1),
    "vit-s16-imagenet": (79.4, 86.4, 61.9, 74.9, 56.5, 60.5),
    "vit-s16-moco": (81.6, 88.8, 64.5, 77.5, 56.0, 59.9),
    "vit-s16-simclr": (83.4, 77.6, 67.0, 68.3, 55.8, 63.4),
}
# Table 3: the original dataset, its best method and score, and the paper's best on Landsat.
ORIGINAL_SENSOR = {
    "eurosat-l": ("EuroSAT", "Copernicus-FM ViT-B/16", 97.9, 88.8),
    "bigearthnet-l": ("BigEarthNet", "SoftCon ViT-B/14", 86.1, 77.5),
    "lc100-l": ("LC100-S3", "Copernicus-FM ViT-B/16", 93.3, 63.8),
}
HEADLINE_GAIN = {"eurosat-l": 4.0, "bigearthnet-l": 5.1}

OTHER_CHIPS = (
    "Our chips are not the authors': we choose scenes by the paper's written rules, including its"
    " 80% valid rule, which their scripts never apply, and we keep each scene's own pixels."
)
OTHER_SOLVER = (
    "Our linear probe solves the paper's objective to convergence. The authors' SAG often stopped"
    " before converging; `solver: sag` runs it as they did."
)
LC100_FINDING = (
    "The published LC100-L column is at chance level. With no imagery, the train split's label"
    " frequencies score 71.1 and kNN on the location alone 90.6, while every published figure lies"
    " between 55.8 and 63.8. The cause is not established: the authors' loader pairs two files by"
    " row position, so labels may have met the wrong images. Do not treat that column as a target."
)


def papers_own(plan: Plan, dataset: PlannedDataset, manifest: Manifest) -> str | None:
    """The paper's name for a dataset, if samples, imagery and protocol are all the paper's."""
    config = plan.config
    as_in_paper = (config.protocol, config.edition, config.max_chip_cloud, config.thermal) == (
        "paper",
        "paper",
        None,
        False,
    )
    real = not manifest.simulated and (dataset.published or config.catalog.public_name)
    return dataset.labelling.same_as if as_in_paper and real else None


def comparable_name(record: RunRecord, dataset: DatasetRecord) -> str | None:
    """The paper's name for a dataset, if its headline metric is the paper's too."""
    task = dataset.labelling.task
    return (
        dataset.paper_name if task.headline(record.evaluation.metric) == task.usual_metric else None
    )


def published_score(record: RunRecord, dataset: str, backbone: str, probe: str) -> float | None:
    paper_name = next(
        comparable_name(record, one) for one in record.datasets if one.name == dataset
    )
    if paper_name and any(model.name == backbone and model.is_published for model in record.models):
        return _TABLE_2[backbone][_COLUMNS.index((paper_name, probe))]
    return None


def differences(record: RunRecord) -> list[str]:
    """What a reader must know before comparing."""
    comparable, notes = [dataset for dataset in record.datasets if dataset.paper_name], []
    if any(not dataset.published for dataset in comparable):
        notes.append(OTHER_CHIPS)
    if comparable and record.evaluation.solver != "sag":
        notes.append(OTHER_SOLVER)
    if any(dataset.paper_name == "lc100-l" for dataset in comparable):
        notes.append(LC100_FINDING)
    return notes
