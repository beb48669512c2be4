"""A dataset whose labels come from a map: for a table's samples, or for chips that are drawn."""

from contextlib import ExitStack

import pyarrow as pa
import shapely

from landsat_bench.catalogs.listing import Listing
from landsat_bench.config.dataset import DRAWN_LIMIT, DatasetConfig
from landsat_bench.config.schema import Config
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.rules import LAST_STEP
from landsat_bench.errors import InputError, first_few
from landsat_bench.prepare.draft import Draft
from landsat_bench.prepare.maps.draw import draw
from landsat_bench.prepare.maps.frames import LabelMap, frames_of
from landsat_bench.prepare.maps.labeller import Labeller
from landsat_bench.prepare.maps.polygons import PolygonMap
from landsat_bench.prepare.maps.raster import RasterMap
from landsat_bench.prepare.maps.raster_file import RasterFile
from landsat_bench.prepare.own.ids import derive_ids
from landsat_bench.prepare.own.table_file import SUFFIXES, TableFile, open_table
from landsat_bench.prepare.own.user_table import dataset_days, read_samples
from landsat_bench.progress import log
from landsat_bench.storage import files


class MapSource:
    """`imagery` is the catalogue, where it is no API and chips are to be drawn."""

    def __init__(
        self, dataset: DatasetConfig, config: Config, imagery: Listing | None, stack: ExitStack
    ) -> None:
        self._dataset, self._config, self._imagery = dataset, config, imagery
        location = str(dataset.labels_from)
        self._table = open_table(dataset.samples, dataset.layer, stack) if dataset.samples else None
        self._file: TableFile | RasterFile
        if files.file_name(location).lower().endswith(SUFFIXES):
            self._file = open_table(location, None if dataset.samples else dataset.layer, stack)
        elif dataset.columns and (dataset.columns.label or dataset.columns.labels):
            raise InputError(
                f"Dataset {dataset.name!r} takes its labels from a raster, which has no columns."
                " Drop the label from `columns`, or drop `labels_from`."
            )
        else:
            self._file = RasterFile(location, stack)
        self.name = (self._table or self._file).name

    def fingerprint(self) -> object:
        if self._table:
            return [self._file.fingerprint(), self._table.fingerprint()]
        config = self._config
        # Which scenes count is in these. Where they lie is in the catalogue's digest.
        scenes = self._imagery and [
            self._imagery.sha256,
            config.edition,
            config.max_chip_cloud is None,
        ]
        return [self._file.fingerprint(), scenes]

    def read(self) -> tuple[pa.Table, Labelling]:
        draft = read_samples(self._table, self._dataset) if self._table else None
        log.info("%s: reading %s", self._dataset.name, self._file.name)
        labeller = Labeller(self._open_map(), self._file.name, self._dataset)
        if draft:
            self._label(draft, labeller)
        else:
            draft = self._draw(labeller)
        draft.notes += labeller.notes()
        return draft.to_table(self.name)

    def _open_map(self) -> LabelMap:
        if isinstance(self._file, RasterFile):
            return RasterMap(self._file)
        return PolygonMap(self._file, self._dataset)

    def _label(self, draft: Draft, labeller: Labeller) -> None:
        frames = frames_of(draft.frame, self._dataset.chip_size, labeller.map.plane.zone)
        labels, _ = labeller.label(frames)
        if not labels.any():
            raise labeller.nothing_found()
        draft.frame["labels"] = labels
        draft.set_aside_unlabelled(
            f"have no class that covers {draft.task.enough_cover} of the chip"
        )

    def _draw(self, labeller: Labeller) -> Draft:
        dataset, limit = self._dataset, self._dataset.limit or DRAWN_LIMIT
        start, end = dataset_days(dataset)
        areas = self._areas_with_imagery()
        frame, gave_up = draw(
            labeller, int(dataset.chip_size or 0), limit, self._config.seed, areas
        )
        if frame.empty:
            hint = "" if areas is None else " Chips are drawn only where the catalogue has a scene."
            raise InputError(f"{labeller.nothing_found()}{hint}")
        frame = frame.assign(
            start=start[0],
            end=end[0],
            split="train",
            geometry=shapely.points(frame[["lon", "lat"]]),
        )
        frame["id"] = derive_ids(frame, with_time=False)
        note = f"{len(frame):,} chips were drawn from the map, of at most {limit:,} (`limit`)."
        if gave_up:
            note += " Few places have a label, so the search ended early. Cut the map to those."
        return Draft(frame, labeller.task, notes=[note], is_drawn=True)

    def _areas_with_imagery(self) -> list[shapely.Geometry] | None:
        """None for an API, which may have a scene anywhere."""
        if self._imagery is None:
            return None
        config, dataset = self._config, self._dataset
        rules = config.rules(config.edition, dataset.chip_size)
        first, last = rules.window(*dataset_days(dataset), LAST_STEP)
        usable = [
            scene
            for scene in self._imagery.scenes
            if rules.admits(scene.platform, scene.cloud)
            and not scene.objection
            # A later edition's dates move with each month, and its samples must not.
            and (config.edition != "paper" or first[0] <= scene.day <= last[0])
        ]
        if not usable:
            held = dict.fromkeys(
                f"{scene.platform} on {scene.day} with {scene.cloud}% cloud"
                for scene in self._imagery.scenes
            )
            raise InputError(
                f"{config.catalog.url} has no clear {rules.platform} scene near `time: {dataset.time}`,"
                f" so no chip can be drawn. It has: {first_few(held) or 'nothing'}. Check `time`,"
                " `edition` and `max_chip_cloud`."
            )
        return [scene.data_area or scene.footprint for scene in usable]
