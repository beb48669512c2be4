"""The files that present a run."""

from landsat_bench.report import page, tables
from landsat_bench.report.findings import Findings
from landsat_bench.report.text import latex, results_files, to_csv


def render(findings: Findings) -> dict[str, bytes]:
    """Each file's name and content."""
    files = results_files(
        findings.results, findings.per_class, findings.holes, findings.drift, findings.notes
    )
    for name, frame in (("label-efficiency", findings.curves), ("drift", findings.drift)):
        if len(frame):
            files[f"{name}.csv"] = to_csv(frame)
    paper_tables = tables.paper_tables(findings)
    for table in paper_tables:
        files[f"tables/{table.name}.tex"] = latex(table.shown, table.caption).encode()
        files[f"tables/{table.name}.parquet"] = table.values.to_parquet(index=False)
    return files | page.render(findings, paper_tables)
