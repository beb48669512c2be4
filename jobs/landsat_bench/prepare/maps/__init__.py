"""Labels from a map: a raster or polygons."""
