"""Stand-ins for CuPy's arrays. They do not mix with NumPy's, and flush float32 subnormals."""

import operator
from collections import Counter
from math import prod
from weakref import WeakValueDictionary

import numpy as np

GUARD_BYTES = 256
GARBAGE = 0xA5

#: The bytes that have gone "up" to the device and "down" from it.
traffic = Counter()

_GUARD = bytes([GARBAGE]) * GUARD_BYTES
_guarded = WeakValueDictionary()


class DeviceArray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values):
        self._values = np.asarray(values)

    def __array__(self, *arguments, **keywords):
        raise TypeError("A device array cannot be read on the host without a copy.")

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "strides", "flags"):
            return getattr(self._values, name)
        if name in ("reshape", "copy", "sort", "view"):
            return moving(getattr(self._values, name))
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
        return DeviceArray(self._values.T)

    def get(self, out=None):
        traffic["down"] += self.nbytes
        if out is None:
            return np.array(self._values, order="C")
        out[...] = self._values
        return out

    def set(self, values):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous
        traffic["up"] += self.nbytes
        self._values[...] = values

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
        return DeviceArray(self._values[_unwrap(index, np.asarray)])

    def __setitem__(self, index, values):
        if isinstance(values, DeviceArray) and values.dtype != self.dtype:
            values = values.astype(self.dtype)
        self._values[_unwrap(index, np.asarray)] = _unwrap(values, np.asarray)


def allocate(shape, dtype, fill=GARBAGE):
    """An array between two guards."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    memory = np.full(prod(shape) * np.dtype(dtype).itemsize + 2 * GUARD_BYTES, fill, np.uint8)
    memory[:GUARD_BYTES] = memory[-GUARD_BYTES:] = GARBAGE
    _guarded[id(memory)] = memory
    return DeviceArray(memory[GUARD_BYTES:-GUARD_BYTES].view(dtype).reshape(shape))


def check_guards(array):
    memory = array._values.base
    if id(memory) not in _guarded:
        return True
    return memory[:GUARD_BYTES].tobytes() == memory[-GUARD_BYTES:].tobytes() == _GUARD


def moving(function):
    """A NumPy function on device arrays, for one that only copies or selects values."""
    return lambda *arguments, **keywords: _apply(function, np.asarray, arguments, keywords)


def computing(function):
    """As `moving`, but as CuPy compiles it: float32 subnormals are zero, going in or coming out."""
    return lambda *arguments, **keywords: _apply(function, _flushed, arguments, keywords)


def _apply(function, read, arguments, keywords):
    with np.errstate(all="ignore"):
        result = function(*_unwrap(arguments, read), **keywords)
    return None if result is None else DeviceArray(read(result))


def _unwrap(value, read):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was passed where a device array belongs.")
    if isinstance(value, tuple | list):
        return type(value)(_unwrap(item, read) for item in value)
    return read(value._values) if isinstance(value, DeviceArray) else value


def _flushed(values):
    values = np.asarray(values)
    if values.dtype != np.float32:
        return values
    tiny = (np.abs(values) < np.finfo(np.float32).smallest_normal) & (values != 0)
    return np.where(tiny, values * np.float32(0), values) if tiny.any() else values


def _add_operator(name, function):
    def in_place(self, other):
        self[...] = computing(function)(self, other)
        return self

    setattr(DeviceArray, f"__{name}__", computing(function))
    if name in ("add", "sub", "mul", "truediv", "and", "or"):
        setattr(DeviceArray, f"__r{name}__", computing(lambda a, b: function(b, a)))
        setattr(DeviceArray, f"__i{name}__", in_place)


for _name in "add sub mul truediv and or lt le gt ge eq ne neg abs invert".split():  # noqa: SIM905
    _add_operator(_name, getattr(operator, f"__{_name}__"))
