"""Stand-ins for CuPy's arrays. They do not mix with NumPy's, and flush float32 subnormals."""

import operator
from collections import Counter
from functools import partial
from math import prod

import numpy as np

from .memory import guarded_bytes, has_unwritten_cells

#: What has happened on any stand-in: "launches" of kernels, "array operations" and "fills" (which
#: CuPy launches), "filled bytes", "uploads", "synchronisations", and the bytes "up" and "down".
counts = Counter()


class UnwrittenRead(AssertionError):
    """CuPy was asked to read memory that nothing has written."""


class DeviceArray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values, device):
        self._values, self.device = np.asarray(values), device

    def values_here(self):
        """For work on the current GPU."""
        if not self.device.is_current():
            raise ValueError(f"The array is on GPU {self.device.id}, which is not the current one.")
        return self._values

    def __reduce__(self):
        raise TypeError("distributed would need rmm or numba.cuda to move a device array.")

    def __array__(self, *arguments, **keywords):
        raise TypeError("A device array cannot be read on the host without a copy.")

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "strides", "flags"):
            return getattr(self._values, name)
        if name in ("reshape", "view"):
            return lambda *rest: DeviceArray(getattr(self._values, name)(*rest), self.device)
        if name in ("copy", "sort"):
            return partial(moving(getattr(np.ndarray, name)), self)
        if name in ("any", "all", "astype"):
            return lambda *rest, **keywords: computing(getattr(np, name))(self, *rest, **keywords)
        raise AttributeError(name)

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "typestr": self.dtype.str}

    @property
    def address(self):
        return self._values.ctypes.data if self.size else 0

    @property
    def T(self):
        return DeviceArray(self._values.T, self.device)

    def get(self, out=None):
        counts.update({"down": self.nbytes, "synchronisations": 1})
        _written(self._values)
        if out is None:
            return np.array(self._values, order="C")
        out[...] = self._values
        return out

    def set(self, values):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous
        counts.update({"up": self.nbytes, "uploads": 1})
        self._values[...] = values

    def fill(self, value):
        counts.update({"fills": 1, "filled bytes": self.nbytes})
        self.values_here().fill(value)

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __getitem__(self, index):
        # Only the device knows how many flags of a mask are set.
        counts["synchronisations"] += isinstance(index, DeviceArray) and index.dtype == bool
        taken = self._values[_unwrap(index, _written)]
        is_view = np.may_share_memory(taken, self._values)
        return DeviceArray(taken if is_view else _written(taken), self.device)

    def __setitem__(self, index, values):
        if isinstance(values, DeviceArray) and values.dtype != self.dtype:
            values = values.astype(self.dtype)
        counts["array operations"] += 1
        self.values_here()[_unwrap(index, _written)] = _unwrap(values, _written)


def allocate(shape, dtype, device):
    shape = shape if isinstance(shape, tuple) else (shape,)
    memory = guarded_bytes(int(prod(shape)) * np.dtype(dtype).itemsize)
    return DeviceArray(memory.view(dtype).reshape(shape), device)


def moving(function):
    """A NumPy function on device arrays, for one that only copies or selects values."""
    return lambda *arguments, **keywords: _apply(function, np.asarray, arguments, keywords)


def computing(function):
    """As `moving`, but as CuPy compiles it: float32 subnormals are zero, going in or coming out."""
    return lambda *arguments, **keywords: _apply(function, _flushed, arguments, keywords)


def _apply(function, read, arguments, keywords):
    with np.errstate(all="ignore"):
        result = function(*_unwrap(arguments, read), **keywords)
    counts["array operations"] += 1
    return None if result is None else DeviceArray(_written(read(result)), _device_of(arguments))


def _device_of(value):
    if isinstance(value, tuple | list):
        return next(filter(None, map(_device_of, value)), None)
    return value.device if isinstance(value, DeviceArray) else None


def _unwrap(value, read):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was passed where a device array belongs.")
    if isinstance(value, tuple | list):
        return type(value)(_unwrap(item, read) for item in value)
    return read(value.values_here()) if isinstance(value, DeviceArray) else value


def _written(values):
    if has_unwritten_cells(values := np.asarray(values)):
        raise UnwrittenRead("An array is read before it is written.")
    return values


def _flushed(values):
    values = _written(values)
    if values.dtype != np.float32:
        return values
    tiny = (np.abs(values) < np.finfo(np.float32).smallest_normal) & (values != 0)
    return np.where(tiny, values * np.float32(0), values) if tiny.any() else values


def _add_operator(name, function):
    def in_place(self, other):
        self[...] = computing(function)(self, other)
        return self

    setattr(DeviceArray, f"__{name}__", computing(function))
    if name in ("add", "sub", "mul", "truediv", "and", "or", "xor", "rshift"):
        setattr(DeviceArray, f"__r{name}__", computing(lambda a, b: function(b, a)))
        setattr(DeviceArray, f"__i{name}__", in_place)


_OPERATORS = "add sub mul truediv floordiv and or xor rshift lt le gt ge eq ne neg abs invert"
for _name in _OPERATORS.split():
    _add_operator(_name, getattr(operator, f"__{_name}__"))
