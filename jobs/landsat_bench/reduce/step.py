"""The `reduce` step: every score of a plan, the files that present them, and the run's record."""

from importlib.metadata import version
from itertools import chain

from landsat_bench.domain import identity
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Report, Run, RunDataset, record_run
from landsat_bench.formats.steps import Sealed
from landsat_bench.progress import progress
from landsat_bench.reduce.cache import ResultCache
from landsat_bench.reduce.experiment import Experiment
from landsat_bench.reduce.results import Results
from landsat_bench.report.repeat import local_root
from landsat_bench.storage import objects
from landsat_bench.storage.keys import digest_of, key_of, make_key, sha256
from landsat_bench.storage.store import Store


def reduce(store: Store, plan: Plan) -> Run:
    """Score what has been embedded. The run's `holes` name what has not."""
    sealed, cache = Sealed.require(store, plan), ResultCache(store)
    experiments = [Experiment(plan, dataset, sealed, cache) for dataset in plan.datasets]
    results = Results(plan, cache)
    with progress("score", sum(len(experiment.methods) for experiment in experiments)) as advance:
        for experiment in experiments:
            for method in experiment.methods:
                results.add(experiment, method)
                advance(1)

    manifests = {experiment.dataset.name: experiment.manifest for experiment in experiments}
    report_name, report = _report(store, plan, results, manifests)
    used = [report_name, *results.names, *chain(*sealed.manifests.values())]
    datasets = []
    for experiment in experiments:
        dataset = experiment.dataset
        embedded = [method for method in experiment.methods if method.embeddings]
        used += [name for method in embedded for name in method.records]
        datasets.append(
            RunDataset(
                name=dataset.name,
                manifest=sealed.manifests[dataset.name][0],
                chips=dataset.all_chips,
                embeddings={method.name: method.records[0] for method in embedded},
                failed=[method.name for method in experiment.methods if method.hole],
            )
        )
    return record_run(
        store,
        plan,
        datasets=datasets,
        report=report,
        scored=results.scored,
        drift=results.drift,
        objects=used,
        holes=list(map(str, results.holes)),
    )


def _report(
    store: Store, plan: Plan, results: Results, manifests: dict[str, Manifest]
) -> tuple[str, Report]:
    key = identity.key(
        "report",
        release=version("landsat-bench"),
        config=plan.config_fields,
        edition=plan.edition,
        backbones=plan.backbones,
        datasets=[
            (digest_of(manifest.table), manifest.labelling) for manifest in manifests.values()
        ],
        results=results.names,
        holes=results.holes,
        drift=results.drift_history,
    )
    for name in objects.listing(store, "report-lists"):
        if key_of(name) == key:
            report = Report.load(store, name)
            if report.digests.keys() <= {entry.name for entry in store.entries(report.folder)}:
                return name, report

    from landsat_bench.report.render import render

    contents = render(*results.findings(manifests), local_root(plan.config_fields))
    digests = {file: sha256(content) for file, content in contents.items()}
    report = Report(folder=f"reports/{plan.edition}/{make_key(digests)}", files=digests)
    objects.in_threads(lambda file: store.put(f"{report.folder}/{file}", contents[file]), contents)
    return report.save(store, "report-lists", key), report
