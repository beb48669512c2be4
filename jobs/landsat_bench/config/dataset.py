"""A dataset in a config: one of the paper's, a table, or a map."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from landsat_bench.config.section import Name, Section
from landsat_bench.domain.class_names import MOST_CLASSES, LabelError, classes_of, clean, folded
from landsat_bench.domain.labels import LARGEST_CHIP, MOST_SAMPLES, Mode
from landsat_bench.domain.tasks import TASKS
from landsat_bench.errors import did_you_mean

PAPER_CHIP_SIZES = {"eurosat-l": 22, "bigearthnet-l": 40, "lc100-l": None}
DRAWN_CHIP_SIZE, DRAWN_LIMIT = 22, 10_000
DATASET_LOCATIONS = ("samples", "labels_from", "source", "splits")
# The keys that say how a user's own files are read.
READING_KEYS = ("layer", "columns", "time", "classes", "task")


def _as_text(value: Any) -> Any:
    """YAML gives us text. A Python program gives numbers and dates."""
    return str(value) if isinstance(value, int | float | date) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Texts = Annotated[list[Text], Field(min_length=1)]
Classes = dict[
    Annotated[Name, BeforeValidator(_as_text)], Annotated[Texts, BeforeValidator(_as_list)]
]


class ColumnsConfig(Section):
    """For each of our names, the user's own."""

    id: Text | None = None
    lon: Text | None = None
    lat: Text | None = None
    geometry: Text | None = None
    time: Text | None = None
    start: Text | None = None
    end: Text | None = None
    label: Text | None = None
    # A list names a column of 0 and 1 for each class.
    labels: Text | Texts | None = None
    split: Text | None = None
    location: Text | None = None

    @classmethod
    def _from_word(cls, word: str) -> dict[str, Any]:
        raise ValueError(f"say what the column is for, such as {{label: {word}}}.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.label and self.labels:
            raise ValueError("give `label` or `labels`, and not both.")
        if self.time and (self.start or self.end):
            raise ValueError("give `time`, or else `start` and `end`.")
        return self


class DatasetConfig(Section):
    name: Name
    samples: str | None = None
    labels_from: str | None = None
    layer: Text | None = None
    columns: ColumnsConfig | None = None
    time: Text | None = None
    classes: Classes | None = Field(default=None, min_length=1, max_length=MOST_CLASSES)
    task: str | None = None
    chip_size: int | None = Field(default=None, ge=1, le=LARGEST_CHIP)
    base: str | None = None
    source: str | None = None
    splits: str | None = None
    published: bool = False
    limit: int | None = Field(default=None, ge=3)
    mode: Mode | None = None
    split: Literal["given", "spatial"] = "given"
    block_km: float | None = Field(default=None, ge=0.03, le=10_000)
    overlap: Literal["refuse", "allow"] = "refuse"

    @property
    def is_own(self) -> bool:
        return bool(self.samples or self.labels_from)

    @property
    def is_drawn(self) -> bool:
        """Whether its places are drawn from its map."""
        return bool(self.labels_from and not self.samples)

    @property
    def paper_name(self) -> str | None:
        """The paper's dataset that this one is built from."""
        return None if self.is_own else self.base or self.name

    @property
    def has_own_splits(self) -> bool:
        """The paper's splits are scored as they are."""
        return self.is_own or self.split != "given"

    @property
    def side(self) -> int | None:
        return self.chip_size or PAPER_CHIP_SIZES.get(self.paper_name or "")

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_drawing(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("labels_from") and not given.get("samples"):
            usual = {"split": "spatial", "chip_size": DRAWN_CHIP_SIZE}
            return given | {key: value for key, value in usual.items() if given.get(key) is None}
        return given

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.paper_name is not None and self.paper_name not in PAPER_CHIP_SIZES:
            raise ValueError(
                f"unknown dataset {self.paper_name!r}."
                f" {did_you_mean(self.paper_name, PAPER_CHIP_SIZES)} A dataset of your own needs"
                " `samples` or `labels_from`."
            )
        if self.is_own and (self.base or self.source or self.splits or self.published):
            raise ValueError(
                "`base`, `source`, `splits` and `published` are for the paper's datasets. Drop them,"
                " or `samples` and `labels_from`."
            )
        if not self.is_own and (given := [key for key in READING_KEYS if getattr(self, key)]):
            raise ValueError(f"`{given[0]}` needs `samples` or `labels_from`. Drop it.")
        if self.published and self.chip_size:
            raise ValueError("published chips have their own size. Drop `chip_size`.")
        return self

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.task is not None and self.task not in TASKS:
            raise ValueError(f"unknown task {self.task!r}. Choose from: {', '.join(TASKS)}.")
        columns = self.columns or ColumnsConfig()
        if self.time and (columns.time or columns.start or columns.end):
            raise ValueError("give `time` for the whole dataset or in `columns`, and not both.")
        if self.is_drawn and not self.time:
            raise ValueError(
                "a map needs `time`, which says when its imagery is wanted: a date, a month such as"
                " 2023-08, a year, or start/end."
            )
        if self.is_drawn and self.split == "given":
            raise ValueError("chips that are drawn from a map are split spatially. Drop `split`.")
        if self.is_drawn and (self.limit or 0) > MOST_SAMPLES:
            raise ValueError(f"`limit` may be at most {MOST_SAMPLES:,}.")
        return self

    @model_validator(mode="after")
    def _classes_stay_apart(self) -> Self:
        try:
            names = classes_of(map(clean, self.classes or ()))
        except LabelError as error:
            raise ValueError(f"the class {error}.") from None
        if not all(names.values()):
            raise ValueError("a name in `classes` stands for no value. Rename it.")
        owners: dict[object, str] = {}
        for name, codes in (self.classes or {}).items():
            for code in codes:
                if (first := owners.setdefault(folded(clean(code)), name)) != name:
                    raise ValueError(f"the code {code!r} is in {first!r} and {name!r}. Keep one.")
        return self
