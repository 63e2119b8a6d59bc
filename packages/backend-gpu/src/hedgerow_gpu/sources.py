"""The text of the CUDA programs, and the parameters of their kernels."""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Final, TypeAlias

import numpy as np

from hedgerow.interfaces import (
    POWER_ITERATIONS,
    RELATIVE_GAIN_FLOOR,
    VOTE_SCALE,
    SplitCandidates,
    numerics,
)

#: NVRTC's options. No fused multiply-add: it rounds once where the reference rounds twice.
OPTIONS: Final = ("--std=c++17", "--fmad=false")

#: Sizes that the kernels' registers and static shared memory are laid out for.
SWEEP_THREADS: Final = 256
SEARCH_THREADS: Final = 256
CHILDREN_THREADS: Final = 512
PARTITION_ROWS: Final = 512  #: for each warp
PREDICTED_OUTPUTS: Final = 8

#: What a program is compiled for: a type for each name such as ``Bin``, and a value for each
#: switch such as ``FROM_ROWS``.
Variant: TypeAlias = tuple[tuple[str, np.dtype[Any] | bool], ...]

_C_TYPES: Final[dict[str, np.dtype[Any]]] = {
    name: np.dtype(code)
    for name, code in {
        "bool": "?",
        "unsigned char": "u1",
        "unsigned short": "u2",
        "unsigned int": "u4",
        "unsigned long long": "u8",
        "int": "i4",
        "long long": "i8",
        "float": "f4",
        "double": "f8",
        "u32": "u4",
        "u64": "u8",
        "i64": "i8",
    }.items()
}

_CONSTANTS: Final[dict[str, float]] = {
    "SWEEP_THREADS": SWEEP_THREADS,
    "SEARCH_THREADS": SEARCH_THREADS,
    "CHILDREN_THREADS": CHILDREN_THREADS,
    "PARTITION_ROWS": PARTITION_ROWS,
    "PREDICTED_OUTPUTS": PREDICTED_OUTPUTS,
    "POWER_ITERATIONS": POWER_ITERATIONS,
    "RELATIVE_GAIN_FLOOR": RELATIVE_GAIN_FLOOR,
    "VOTE_SCALE": VOTE_SCALE,
    "RECORD_GAIN": SplitCandidates.GAIN,
    "RECORD_FEATURE": SplitCandidates.FEATURE,
    "RECORD_BIN": SplitCandidates.BIN,
    "RECORD_MISSING_LEFT": SplitCandidates.MISSING_LEFT,
    "RECORD_LEFT_SUMS": SplitCandidates.LEFT_SUMS,
    "EXP_LIMIT": numerics.EXP_LIMIT,
    "LOG2_E": numerics.LOG2_E,
    "LN2_HIGH": numerics.LN2_HIGH,
    "LN2_LOW": numerics.LN2_LOW,
    "SQRT_HALF": numerics.SQRT_HALF,
    "HASH_STEP": numerics.HASH_STEP,
    "HASH_FIRST_MULTIPLIER": numerics.HASH_MULTIPLIERS[0],
    "HASH_SECOND_MULTIPLIER": numerics.HASH_MULTIPLIERS[1],
}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]
    is_array: bool
    #: Features come with their strides. Every other array must be C-contiguous.
    is_strided: bool


def source_of(program: str, variant: Variant) -> str:
    """Return ``cuda/<program>.cu`` with its includes, so that CuPy's cache sees any edit."""
    lines = [_constant(name, value) for name, value in _CONSTANTS.items()]
    lines += [
        _horner("EXP_SERIES", numerics.EXP_SERIES),
        _horner("LOG_SERIES", numerics.LOG_SERIES),
    ]
    for alias, choice in variant:
        if isinstance(choice, bool):
            lines.append(f"constexpr bool {alias} = {int(choice)};")
        else:
            spelling = next(name for name, known in _C_TYPES.items() if known == choice)
            lines.append(f"typedef {spelling} {alias};")
    lines.append(re.sub(r'#include "(.+)"', lambda found: _read(found[1]), _read(f"{program}.cu")))
    return "\n".join(lines)


def kernels_in(source: str, variant: Variant) -> dict[str, list[Parameter]]:
    """Return each kernel's parameters. An array of structs is passed as its 64-bit words."""
    dtypes = _C_TYPES | {name: kind for name, kind in variant if isinstance(kind, np.dtype)}
    declarations = re.findall(
        r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)\(([^)]*)\)", source, re.M
    )
    return {
        kernel: [
            Parameter(name, dtypes.get(kind, dtypes["i64"]), bool(star), kind == "Cell")
            for kind, star, name in re.findall(r"(\w+)(\*?) (\w+)\s*(?:,|$)", parameters)
        ]
        for kernel, parameters in declarations
    }


def _read(name: str) -> str:
    return (files(__package__) / "cuda" / name).read_text()


def _constant(name: str, value: float) -> str:
    if isinstance(value, float):
        return f"constexpr double {name} = {value.hex()};"
    return f"constexpr auto {name} = {value}{'ull' if value >= 2**31 else ''};"


def _horner(name: str, series: tuple[float, ...]) -> str:
    total = series[0].hex()
    for coefficient in series[1:]:
        total = f"({total} * (x) + {coefficient.hex()})"
    return f"#define {name}(x) {total}"
