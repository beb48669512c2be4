"""The `reduce` step: every score of a plan, and the files that present them."""

from importlib.metadata import version

from landsat_bench.formats.manifest import Manifests
from landsat_bench.formats.plan import open_plan
from landsat_bench.formats.results import Run
from landsat_bench.progress import progress
from landsat_bench.reduce.experiment import Experiment, Results
from landsat_bench.reduce.scoreboard import Scoreboard
from landsat_bench.storage import objects
from landsat_bench.storage.keys import make_key, sha256
from landsat_bench.storage.store import Store


def reduce(plan_uri: str) -> tuple[Store, Run]:
    """Score what has been embedded. The run's `holes` name what has not."""
    store, plan = open_plan(plan_uri)
    manifests, results = Manifests(store), Results(store)
    experiments = [Experiment(manifests, plan, dataset, results) for dataset in plan.datasets]
    table = Scoreboard(plan, results)
    with progress("score", sum(len(experiment.methods) for experiment in experiments)) as advance:
        for experiment in experiments:
            for method in experiment.methods:
                table.add(experiment, method)
                advance(1)

    history = table.drift_history()
    key = make_key(
        version("landsat-bench"),
        plan.config,
        plan.edition,
        plan.backbones,
        results.used,
        table.holes,
        history,
    )
    name = objects.index(store, "runs").get(key)
    run = Run.load(store, name) if name else None
    if run is None or len(store.entries(run.folder)) < len(run.files):
        from landsat_bench.report.render import render

        contents = render(table.findings(experiments, history))
        digests = {file: sha256(content) for file, content in contents.items()}
        folder = f"reports/{plan.edition}/{make_key(digests)}"
        objects.in_threads(lambda file: store.put(f"{folder}/{file}", contents[file]), contents)
        drift = {lineage: name for lineage, (name, _) in table.drift.items()}
        run = Run(
            edition=plan.edition,
            folder=folder,
            files=digests,
            scored=table.scored,
            drift=drift,
            objects=results.used,
            holes=table.holes,
        )
        if name:
            store.delete([name])  # It names files that are gone.
    run.save_as_newest(store, "runs", key)
    return store, run
