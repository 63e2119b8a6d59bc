"""Array arithmetic that gives the same bits on every device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from . import numerics
from .dtypes import Array, HostArray


class ArrayOps(ABC):
    """A device's arrays. Objectives and metrics are written against this alone.

    Of `xp` they may use what IEEE 754 defines exactly (``+ - * /``, ``sqrt``, comparisons, casts,
    indexing, sorting) and sums of integers, but no sum of floats, power or matrix product.
    Float32 arrays are only moved, or cast with ``xp.astype``: in arithmetic and comparisons a
    device may take their subnormals for zero.
    """

    #: The array API namespace of the device.
    xp: Any

    @abstractmethod
    def to_device(self, array: Array) -> Array:
        """Return a dense host or device array on the device, without a copy where possible."""

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """Return a device array as a NumPy array, without a copy where possible."""

    def exp(self, values: Array) -> Array:
        """Return the exponential of a float64 array, with the bits of `numerics.exp`."""
        return self.to_device(numerics.exp(self.to_host(values)))

    def log(self, values: Array) -> Array:
        """Return the logarithm of a float64 array, with the bits of `numerics.log`."""
        return self.to_device(numerics.log(self.to_host(values)))

    def map_rows(self, function: Callable[..., Array], *arrays: Array | None) -> Array:
        """Return ``function(*arrays)`` for a row-wise function, perhaps run on blocks of rows.

        The first argument is an array; any other may be None. The result is C-contiguous.
        """
        return function(*arrays)
