"""The files that present a run."""

import json

import pandas as pd
import pyarrow as pa

from landsat_bench.formats.csv_text import to_csv
from landsat_bench.formats.run_record import RECORD_FILE
from landsat_bench.readers.predictions import load_scores
from landsat_bench.report import data_plots, page, plots, tables
from landsat_bench.report.breakdown import Breakdown
from landsat_bench.report.explorer import Explorer, ExplorerBuilder, mistakes_to_show
from landsat_bench.report.findings import Evidence, Findings
from landsat_bench.report.folder import EXPLORER_FILE, PREDICTIONS_FILE
from landsat_bench.report.latex import latex
from landsat_bench.report.predictions_file import WHOSE, PredictionsWriter
from landsat_bench.report.quality import Quality, quality
from landsat_bench.report.repeat import CONFIG_FILE
from landsat_bench.report.result_files import results_files
from landsat_bench.report.text import dataset_title
from landsat_bench.storage import parquet
from landsat_bench.storage.keys import checksum

# What `merge` reads, beside the record.
MERGED_FILES = ("results.parquet", PREDICTIONS_FILE, EXPLORER_FILE)


def render(findings: Findings, evidence: list[Evidence], root: str) -> dict[str, bytes]:
    """Each file's name and content. `root` is the folder that local paths are shown from."""
    files, explorers = _from_predictions(findings, evidence)
    qualities = [quality(one, root) for one in evidence]
    files |= _from_qualities(qualities) | {CONFIG_FILE: findings.record.configs[""].encode()}
    for number, (dataset, one) in enumerate(
        zip(findings.record.datasets, evidence, strict=True), 1
    ):
        title = dataset_title(dataset, findings.record)
        files |= data_plots.data_plots(number, one.samples, title)
    return present(findings, files, explorers, qualities)


def present(
    findings: Findings, files: dict[str, bytes], explorers: list[Explorer], qualities: list[Quality]
) -> dict[str, bytes]:
    """Add all that needs no store to `files`, which has the predictions."""
    files = files | results_files(findings.scores, findings) | plots.score_plots(findings)
    for name, frame in (("label-efficiency", findings.curves), ("drift", findings.drift)):
        if len(frame):
            files[f"{name}.csv"] = to_csv(frame)
    paper_tables = tables.paper_tables(findings)
    for table in paper_tables:
        files[f"tables/{table.name}.tex"] = latex(table.shown, table.caption, table.name).encode()
        files[f"tables/{table.name}.parquet"] = table.values.to_parquet(index=False)
    data = [explorer.model_dump() for explorer in explorers]
    files[EXPLORER_FILE] = json.dumps(data, separators=(",", ":")).encode()
    checksums = {name: checksum(files[name]) for name in MERGED_FILES}
    record = findings.record.model_copy(update={"files": checksums})
    files[RECORD_FILE] = record.model_dump_json(indent=1).encode()
    return files | {"report.html": page.render(findings, paper_tables, files, data, qualities)}


def _from_predictions(
    findings: Findings, evidence: list[Evidence]
) -> tuple[dict[str, bytes], list[Explorer]]:
    """Each model's scores are large, so they are read once and for one model at a time."""
    writer = PredictionsWriter({one.dataset: one.held_out for one in evidence})
    mistakes = mistakes_to_show(sum(len(one.scored) for one in evidence))
    headlines = findings.scores.headlines.set_index(list(WHOSE)).sort_index()
    per_class = findings.scores.per_class.groupby(list(WHOSE))
    explorers, parts = [], []
    for one in evidence:
        builder, breakdown = ExplorerBuilder(one, mistakes), Breakdown(one)
        for scored in one.scored:
            whose = (scored.dataset, scored.backbone, scored.probe)
            scores, row = load_scores(one.store, scored.predictions), headlines.loc[whose]
            writer.add(whose, scores)
            rows = breakdown.of(scores, row["metric"], row["value"]).assign(overlap=row["overlap"])
            builder.add(scored.backbone, scored.probe, scores, per_class.get_group(whose), rows)
            parts.append(pd.DataFrame([whose], columns=WHOSE).merge(rows, how="cross"))
        explorers.append(builder.finish())
    return {PREDICTIONS_FILE: writer.finish(), "breakdown.csv": to_csv(pd.concat(parts))}, explorers


def _from_qualities(qualities: list[Quality]) -> dict[str, bytes]:
    chips = pa.concat_tables([one.chips for one in qualities], promote_options="permissive")
    return {
        "chips.parquet": bytes(parquet.encode(chips.schema, [chips], {})),
        "missing.csv": to_csv(pd.concat([one.missing for one in qualities])),
        "suspect-labels.csv": to_csv(pd.concat([one.suspects for one in qualities])),
    }
