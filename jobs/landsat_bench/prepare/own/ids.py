"""Ids for samples that have none."""

import pandas as pd
import shapely


def derive_ids(frame: pd.DataFrame, *, with_time: bool) -> pd.Series[str]:
    """From each row's own place and time, so that no other row and no order changes it.

    Rows that share both are numbered, in the order of what else they hold.
    """
    # Six decimals are a tenth of a metre. Adding 0 turns -0 into 0.
    lon, lat = ((frame[name].round(6) + 0).tolist() for name in ("lon", "lat"))
    ids = pd.Series([f"{x:.6f}_{y:.6f}" for x, y in zip(lon, lat, strict=True)], frame.index, "str")
    if with_time:
        start, end = (frame[name].astype("str").str.replace("-", "") for name in ("start", "end"))
        ids += "_" + start.where(start == end, start + "_" + end)
    twins = frame[ids.duplicated(keep=False)]
    order = twins.assign(geometry=shapely.to_wkb(twins["geometry"].to_numpy()))
    order = order.sort_values(
        [name for name in ("labels", "split", "location", "geometry") if name in order]
    )
    number = ids[order.index].groupby(ids).cumcount() + 1
    later = number[number > 1]
    ids[later.index] += "#" + later.astype("str")
    return ids
