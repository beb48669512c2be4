"""What all plots share: a width that suits a phone or a paper's column, colours, and whole labels."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.ft2font import LoadFlags

WIDTH = 4.8
# Okabe and Ito's colours, which colour-blind readers tell apart. Each has a shape of its own too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000")
SHAPES = "osD^vPX"
GREY, LIGHT_GREY = "#666666", "#d4d4d4"
# The height of a line of text, in inches.
LINE = 0.15
STYLE: Any = {
    # It would read a name with two dollar signs as a formula.
    "text.parse_math": False,
    # TrueType. Publishers' checks refuse the usual Type 3.
    "pdf.fonttype": 42,
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(STYLE):
        yield


def new_figure(height: float, title: str) -> Figure:
    """`height` is for all but the title."""
    title = wrapped(title, WIDTH - 0.3, 10)
    figure = Figure((WIDTH, height + 0.2 * lines_of(title)), layout="constrained")
    figure.suptitle(title, fontsize=10)
    return figure


def wrapped(name: str, inches: float, size: int = 8) -> str:
    """Nothing is cut off. A letter that the font lacks is spelt as its number, and not as a box."""
    font = font_manager.get_font(font_manager.findfont(STYLE["font.family"]))
    spelt = "".join(
        letter if font.get_char_index(ord(letter)) else f"[U+{ord(letter):04X}]" for letter in name
    )

    def fits(line: str) -> bool:
        advances = (font.load_char(ord(letter), LoadFlags.NO_SCALE).horiAdvance for letter in line)
        return bool(sum(advances) / font.units_per_EM * size <= 72 * inches)

    ways = (textwrap.wrap(spelt, width) for width in range(min(len(spelt), 80), 0, -1))
    return "\n".join(next(lines for lines in ways if all(map(fits, lines))))


def lines_of(text: str) -> int:
    return text.count("\n") + 1


def encode(name: str, figure: Figure, kinds: tuple[str, ...] = ("png", "pdf")) -> dict[str, bytes]:
    files = {}
    for kind in kinds:
        buffer = io.BytesIO()
        metadata = {"CreationDate": None} if kind == "pdf" else None
        figure.savefig(buffer, format=kind, dpi=150, metadata=metadata)
        files[f"plots/{name}.{kind}"] = buffer.getvalue()
        figure.set_layout_engine("none")  # Laying out takes as long as drawing.
    return files
