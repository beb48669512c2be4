"""Pictures that stand in the page itself."""

import base64
import io
from collections.abc import Iterable

from PIL import Image

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.pictures import true_colour
from landsat_bench.readers.chips import model_inputs
from landsat_bench.report.findings import Evidence

# With the number of pictures, this bounds the page's size.
LONGEST_SIDE = 64


def plot_uri(png: bytes) -> str:
    """A plot has few colours, and takes a third of the room with a palette."""
    buffer = io.BytesIO()
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(buffer, "png")
    return _data_uri("png", buffer.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def pictures(evidence: Evidence, ids: Iterable[str]) -> dict[str, str]:
    """A data URI for each of these samples."""
    wanted = sorted(set(ids))
    found = model_inputs(evidence.store, evidence.manifest, evidence.samples.loc[wanted])
    return {name: _picture(found[name], evidence.manifest.bands) for name in wanted}


def _picture(pixels: Pixels, bands: tuple[str, ...]) -> str:
    image, buffer = Image.fromarray(true_colour(pixels, bands)), io.BytesIO()
    # A small chip is shown enlarged, where every pixel's own colour counts.
    options = {"quality": 92, "subsampling": 0} if max(image.size) <= 32 else {"quality": 82}
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.save(buffer, "jpeg", optimize=True, **options)
    return _data_uri("jpeg", buffer.getvalue())
