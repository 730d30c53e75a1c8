"""What is not known exactly is three numbers: the lowest plausible value, the likely one, and the highest."""

import math

import numpy as np

Bounds = np.ndarray
LOW, LIKELY, HIGH = range(3)


def exactly(value: float) -> Bounds:
    return np.full(3, float(value))


def between(one: float, other: float) -> Bounds:
    return np.array([min(one, other), math.sqrt(one * other), max(one, other)])


def within(factor: float) -> Bounds:
    """To multiply a value by."""
    return between(1 / factor, factor)
