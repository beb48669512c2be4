"""Tables as LaTeX that needs only booktabs, fits the page, and compiles whatever the names are."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from math import ceil

import pandas as pd
from matplotlib import get_data_path
from matplotlib.ft2font import FT2Font, LoadFlags

# Lengths are in points. The article class has the narrowest page in common use.
PAGE_WIDTH, PAGE_LINES, FONT_SIZE = 345, 48, 8.6
# The room between two columns, the longest word that is not broken, and what a name is sure to get.
GAP, LONGEST_WORD, NAME_WIDTH = 5, 64, 50

ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "★": r"$\star$",
    "≈": r"$\approx$",
    "↓": r"$\downarrow$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "ł": r"\l{}",
}
# Combining accents that every font has.
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# pdfLaTeX stops at a letter that it has no font for, and the other engines drop it unseen.
ANY_CHARACTER = (
    r"\providecommand{\landsatchar}[2]{\ifdefined\Umathcode\iffontchar\font"
    r'"#1 #2\else[U+#1]\fi\else[U+#1]\fi}'
)


def latex(table: pd.DataFrame, caption: str, name: str) -> str:
    """One float or, for more columns or rows than a page holds, several."""
    header, body = list(map(str, table.columns)), table.astype(str).to_numpy().tolist()
    needs = [_need(cells) for cells in zip(header, *body, strict=True)]
    needs[0] = max(
        needs[0], min(max((_length(row[0]) for row in body), default=0), NAME_WIDTH) + GAP
    )
    floats: list[str] = []
    for columns in _column_groups(needs):
        own_header, *rows = ([row[column] for column in columns] for row in (header, *body))
        widths = _widths([own_header, *rows], [needs[column] for column in columns])
        room = PAGE_LINES - _lines(own_header, widths) - len(caption) // 60
        for part in _row_groups(rows, widths, room):
            title = f"{caption.partition('. ')[0].rstrip('.')}, continued." if floats else caption
            label = f"tab:landsat-bench-{name}" + (f"-{len(floats) + 1}" if floats else "")
            floats.append(_float(own_header, part, widths, title, label))
    return "\n".join(floats)


def _float(
    header: list[str], rows: list[list[str]], widths: list[float], caption: str, label: str
) -> str:
    def line(cells: list[str]) -> str:
        aligned = (
            rf"\ragged{'left' if column else 'right'} {_breakable(cell, widths[column] - GAP)}"
            for column, cell in enumerate(cells)
        )
        return " & ".join(aligned) + r" \tabularnewline"

    # Rounded down, so that the columns never add up to more than the line.
    shares = (int(1000 * width / PAGE_WIDTH) / 1000 for width in widths)
    columns = "".join(rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}" for share in shares)
    lines = [
        *(
            r"\centering",
            rf"\caption{{{_breakable(caption, PAGE_WIDTH / 3)}}}",
            rf"\label{{{label}}}",
        ),
        r"\footnotesize\setlength{\tabcolsep}{2.5pt}",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(header), r"\midrule"),
        *map(line, rows),
        *(r"\bottomrule", r"\end{tabular}"),
    ]
    if any(r"\landsatchar" in text for text in lines):
        lines.insert(0, ANY_CHARACTER)
    return "\n".join([r"\begin{table}", *lines, r"\end{table}", ""])


def _escape(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    if character.isascii():
        return character if character.isprintable() else " "
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in ACCENTS:
        return rf"\{ACCENTS[accent]}{{{letter}}}"
    return rf"\landsatchar{{{ord(character):04X}}}{{{character}}}"


def _words(text: str) -> list[str]:
    """With their spaces. TeX breaks a line at those, and after a hyphen."""
    return re.findall(r"[^\s-]*[\s-]?", text)


def _length(text: str) -> float:
    """In Computer Modern, with a point to spare."""
    return 1 + FONT_SIZE * sum(map(_ems, text.strip()))


@cache
def _ems(character: str) -> float:
    if _escape(character).startswith(r"\landsatchar"):
        return 4.6  # It is spelt as its number.
    if not character.isascii():
        return 0.8
    font = FT2Font(os.path.join(get_data_path(), "fonts", "ttf", "cmr10.ttf"))
    # TeX's text font has other signs in the places of these.
    glyph = font.load_char(ord("+" if character in "<>\\^{|}~" else character), LoadFlags.NO_SCALE)
    return float(glyph.horiAdvance / font.units_per_EM)


def _breakable(text: str, width: float) -> str:
    """A word that is longer than the line may break anywhere."""
    return "".join(
        (r"\allowbreak{}" if _length(word) > width else "").join(map(_escape, word))
        for word in _words(text)
    )


def _need(cells: Sequence[str]) -> float:
    return min(max(_length(word) for cell in cells for word in _words(cell)), LONGEST_WORD) + GAP


def _column_groups(needs: list[float]) -> list[list[int]]:
    """Each group starts with the names."""
    groups = [[0]]
    for column in range(1, len(needs)):
        if sum(needs[other] for other in groups[-1]) + needs[column] > PAGE_WIDTH:
            groups.append([0])
        groups[-1].append(column)
    return groups


def _widths(rows: list[list[str]], needs: list[float]) -> list[float]:
    """What each column needs, and its share of the rest, up to what keeps its cells on one line."""
    wishes = [
        max(map(_length, cells)) + GAP - need
        for cells, need in zip(zip(*rows, strict=True), needs, strict=True)
    ]
    wishes = [max(wish, 0) for wish in wishes]
    share = min((PAGE_WIDTH - sum(needs)) / max(sum(wishes), 1), 1)
    return [need + share * wish for need, wish in zip(needs, wishes, strict=True)]


def _lines(cells: list[str], widths: list[float]) -> int:
    """How many a row takes, if a fifth of each line is left empty."""
    shares = (_length(cell) / (width - GAP) for cell, width in zip(cells, widths, strict=True))
    return max(1 if share <= 1 else ceil(1.25 * share) for share in shares)


def _row_groups(rows: list[list[str]], widths: list[float], room: int) -> Iterator[list[list[str]]]:
    group: list[list[str]] = []
    used = 0
    for row in rows:
        lines = _lines(row, widths)
        if group and used + lines > room:
            yield group
            group, used = [], 0
        group.append(row)
        used += lines
    yield group
