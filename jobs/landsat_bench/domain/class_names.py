"""From labels as they were typed to classes, so that no slip of spelling makes a class of its own."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

MOST_CLASSES = 2000
# Zero-width spaces, direction marks and soft hyphens. The two joiners matter in some scripts.
INVISIBLE = "[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
# How pandas, databases and spreadsheets write an empty cell.
NO_VALUE = re.compile(r"nan|NaN|NAN|<NA>|null|NULL|\\N|[nN]/[aA]|#(N/A|[A-Z/0]+[!?])")
# Joiners, hyphens and underscores inside a word, and spaces that do not part two numbers.
SEPARATORS = re.compile(r"[\u200c\u200d]|(?<=[^\W\d])[_\-\u2010-\u2015]+(?=\w)|(?<=\D) | (?=\D)")
# Codes such as CORINE's 1.1 to 5.2 are fewer than this.
MOST_FRACTIONAL_CLASSES = 20
CONTINUOUS = (
    "The labels look continuous, like a measurement, and the probes need classes. Put the values"
    " in bins or, if they are codes, give them names."
)


class LabelError(ValueError):
    """What is wrong with one name. The caller knows where that name stands."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name!r} {problem}")
        self.name, self.problem = name, problem


def clean(name: str) -> str:
    """Without what cannot be seen, and with one plain space for any run of spaces."""
    return " ".join(re.sub(INVISIBLE, "", unicodedata.normalize("NFC", name)).split())


def classes_of(names: Iterable[str]) -> dict[str, str]:
    """Each clean name's class, which is empty for a name that stands for no value."""
    classes = {name: "" if NO_VALUE.fullmatch(name) else name for name in names}
    real = set(classes.values()) - {""}
    # Elsewhere these may be North America, or no crop.
    if are_numbers(numbers := real - {"NA", "None"}):
        classes |= dict.fromkeys(real - numbers, "")
    refuse_continuous(classes.values())

    spellings: dict[object, str] = {}
    for name, meant in classes.items():
        if (whole := re.fullmatch(r"(-?[0-9]+)[.,]0+", name)) and whole[1] in classes:
            classes[name] = whole[1]
        elif meant and (first := spellings.setdefault(folded(name), name)) != name:
            raise LabelError(
                name, f"differs from {first!r} only in case, spacing or digits. Spell it one way"
            )
    return classes


def refuse_continuous(names: Iterable[str]) -> None:
    distinct = sorted(set(names) - {""})
    if not are_numbers(distinct):
        return
    values = set(map(_folded_number, distinct))
    has_fractions = any(value != value.to_integral_value() for value in values)
    is_percent = len(values) > 50 and min(values) == 0 and max(values) == 100
    if is_percent or len(values) > (MOST_FRACTIONAL_CLASSES if has_fractions else MOST_CLASSES):
        raise LabelError(distinct[0], f"is one of many numbers. {CONTINUOUS.rstrip('.')}")


def refuse_joined(suspects: Iterable[str], classes: Collection[str], fix: str) -> None:
    """`a,b` beside `a` and `b` is two labels. `Beaches, dunes, sands` is one."""
    known = set(map(folded, classes))
    for name in suspects:
        parts = [folded(part.strip()) for part in re.split("[,|]", name) if part.strip()]
        if len(parts) > 1 and not NUMBER.fullmatch(name):
            is_prose = ", " in name
            if (all if is_prose else any)(part in known for part in parts):
                raise LabelError(name, f"looks like a list of other classes. {fix}")


def are_numbers(names: Collection[str]) -> bool:
    return bool(names) and all(map(NUMBER.fullmatch, names))


def _folded_number(name: str) -> Decimal:
    return Decimal(name.replace(",", "."))


def folded(name: str) -> object:
    """Equal for names that a reader would take for one."""
    if NUMBER.fullmatch(name):
        return _folded_number(name)
    name = unicodedata.normalize("NFKC", name).casefold()
    return SEPARATORS.sub("", name)
