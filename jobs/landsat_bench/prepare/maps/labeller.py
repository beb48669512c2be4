"""From what a map has under each chip to that chip's labels."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain.class_names import NUMBER, LabelError, clean, refuse_continuous
from landsat_bench.domain.tasks import CLASSIFICATION, TASKS
from landsat_bench.errors import InputError, first_few
from landsat_bench.prepare.draft import LABEL_JOINER
from landsat_bench.prepare.maps.frames import Frames, LabelMap
from landsat_bench.prepare.maps.raster import RasterMap
from landsat_bench.prepare.own.labels import Legend

# What CDL, NLCD and others leave outside the mapped ground, often without saying so.
BACKGROUNDS = {"0", "250", "255", "-9999"}
CHIPS_AT_ONCE = 200_000


class Labeller:
    def __init__(self, label_map: LabelMap, name: str, dataset: DatasetConfig) -> None:
        self.map, self.name, self._classes = label_map, name, dataset.classes
        self.task = TASKS[dataset.task or CLASSIFICATION.name]
        self._legend = Legend(dataset.classes)
        # Those that were under any chip.
        self._codes: set[str] = set()
        if isinstance(label_map, RasterMap):
            for code in (code for codes in (dataset.classes or {}).values() for code in codes):
                if not NUMBER.fullmatch(code):
                    raise InputError(
                        f"{name} holds numbers, and `classes` lists {code!r}. List each code."
                    )

    def label(self, frames: Frames) -> tuple[NDArray[np.object_], NDArray[np.float64]]:
        """Each chip's joined labels, which may be none, and the share of it that is mapped."""
        labels, mapped = np.full(len(frames), "", object), np.zeros(len(frames))
        by_latitude = np.argsort(frames.corners[:, 0, 1])
        for chips in np.array_split(by_latitude, len(frames) // CHIPS_AT_ONCE + 1):
            cover = self.map.cover(frames[chips])
            mapped[chips] = np.bincount(cover["chip"], cover["share"], len(chips))
            found = self._decide(cover)
            labels[chips[found.index]] = found.to_numpy(object)
        return labels, mapped

    def _decide(self, cover: pd.DataFrame) -> pd.Series[str]:
        codes = cover["code"].cat.remove_unused_categories().cat
        self._codes.update(codes.categories)
        if not self._classes:
            self._check_codes_are_classes()
        which, names = pd.factorize(
            np.array(list(map(self._legend.class_of, codes.categories)), object), sort=True
        )
        shares = cover["share"].groupby([cover["chip"].to_numpy(), which[codes.codes]]).sum()
        chips, classes = (shares.index.get_level_values(level) for level in (0, 1))
        claims = pd.DataFrame({"chip": chips, "name": names[classes], "share": shares.to_numpy()})
        claims = claims[
            self.task.is_enough_cover(claims["share"].to_numpy()) & (claims["name"] != "")
        ]
        if self.task.is_exclusive:
            # Two halves go to the first by name. More than the whole is polygons that disagree.
            agree = claims.groupby("chip")["share"].transform("sum") < 1.001
            claims = claims[agree].drop_duplicates("chip")
        return (claims["name"] + LABEL_JOINER).groupby(claims["chip"]).sum().str[:-1]

    def _check_codes_are_classes(self) -> None:
        """Without `classes`, each code is a class, and so must be one."""
        try:
            refuse_continuous(self._codes)
        except LabelError as error:
            raise InputError(f"{self.name}: {error}. `classes` can do either.") from None
        if not isinstance(self.map, RasterMap) or self.map.declares_gaps:
            return
        # Of two codes, such as a crop mask's 0 and 1, both must be classes.
        if len(self._codes) > 2 and (doubtful := sorted(self._codes & BACKGROUNDS)):
            others = sorted(self._codes - BACKGROUNDS, key=float)
            raise InputError(
                f"{self.name} declares no nodata, so its code {doubtful[0]} could be a class or"
                " unmapped ground. List the codes that count, as in\n"
                f"classes: {{{', '.join(f'{code}: [{code}]' for code in others)}}}"
            )

    def notes(self) -> list[str]:
        """A slip in `classes` shows as a class that is never met, or as a code that is left over."""
        classes = {code: self._legend.class_of(code) for code in sorted(self._codes)}
        notes = []
        if unmet := [name for name in self._classes or () if clean(name) not in classes.values()]:
            notes.append(f"No chip has any ground of {first_few(map(repr, unmet), 12)}.")
        if unlisted := [code for code, name in classes.items() if not name]:
            notes.append(f"These codes are in no class: {first_few(unlisted, 30)}.")
        return notes

    def nothing_found(self) -> InputError:
        if not self._codes:
            return InputError(
                f"{self.name} has nothing under any chip. Check its CRS and its extent."
            )
        return InputError(
            f"{self.name}: no chip has a class that covers {self.task.enough_cover} of it. Lower"
            " `chip_size`, or check `classes`. Under the chips it has the codes"
            f" {first_few(sorted(self._codes), 30)}. Small polygons are better given as `samples`."
        )
