"""Writes the rendered YAML here and into the chart, which can read only its own folder."""

from pathlib import Path

from workflows.dag import cron_workflow, workflow_template

ROOT = Path(__file__).resolve().parents[1]
HEADER = "# Rendered from workflows/dag.py by `make workflows`. Do not edit.\n"


def rendered() -> dict[Path, str]:
    texts = {
        "workflow-template.yaml": workflow_template().to_yaml(),
        "cron-workflow.yaml": cron_workflow().to_yaml(),
    }
    folders = ("workflows", "charts/landsat-bench/files")
    return {
        ROOT / folder / name: HEADER + text for folder in folders for name, text in texts.items()
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
