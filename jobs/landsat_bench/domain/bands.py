"""Landsat 8 and 9 Collection 2 Level-2 bands."""

SR_BANDS = ("SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "SR_B7")
THERMAL_BAND = "ST_B10"
ALL_BANDS = (*SR_BANDS, THERMAL_BAND)
QA_BAND = "QA_PIXEL"
# Two of its bits.
QA_FILL, QA_CLOUD = 1, 1 << 3
TRUE_COLOUR = ("SR_B4", "SR_B3", "SR_B2")

ASSET_KEYS = dict(
    zip(
        (*ALL_BANDS, QA_BAND),
        ("coastal", "blue", "green", "red", "nir08", "swir16", "swir22", "lwir11", "qa_pixel"),
        strict=True,
    )
)
MICROMETRES = dict(
    zip(ALL_BANDS, (0.443, 0.482, 0.561, 0.655, 0.865, 1.61, 2.2, 10.9), strict=True)
)

PIXEL_METRES = 30
REFLECTANCE_GAIN, REFLECTANCE_OFFSET = 2.75e-5, -0.2
KELVIN_GAIN, KELVIN_OFFSET = 0.00341802, 149.0
# The atmosphere barely touches this band, so no ground is corrected far below 0, which is 7273.
HAZE_FREE_BAND, DARKEST_NUMBER = "SR_B7", 6000


def gain_and_offset(band: str) -> tuple[float, float]:
    if band == THERMAL_BAND:
        return KELVIN_GAIN, KELVIN_OFFSET
    return REFLECTANCE_GAIN, REFLECTANCE_OFFSET
