"""Places on the Earth, taken as a sphere: from degrees to points in space and back."""

import numpy as np

RADIUS = 6371.0088  # the mean radius, in kilometres


def to_points(latitudes: np.ndarray, longitudes: np.ndarray, depths: np.ndarray | float = 0.0) -> np.ndarray:
    """A row of x, y and z for each place."""
    north, east, radii = np.radians(latitudes), np.radians(longitudes), RADIUS - depths
    from_axis = radii * np.cos(north)
    return np.stack([from_axis * np.cos(east), from_axis * np.sin(east), radii * np.sin(north)], axis=-1)


def to_degrees(points: np.ndarray) -> np.ndarray:
    """A row of latitude, longitude and depth for each point. A mean of places lies below the surface."""
    x, y, z = np.moveaxis(points, -1, 0)
    from_axis = np.hypot(x, y)
    north, east = np.degrees(np.arctan2(z, from_axis)), np.degrees(np.arctan2(y, x))
    return np.stack([north, east, RADIUS - np.hypot(from_axis, z)], axis=-1)
