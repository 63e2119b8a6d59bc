"""Digests of the kernels' source, by which compiled code is known to be current."""

import re
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Final

from hedgerow.interfaces import formulas, numerics, ranking, splits, trees

FOLDER = Path(__file__).parent

#: The kernels compile constants and rules from these modules into their code.
_INTERFACES: Final = b"".join(
    Path(module.__file__ or "").read_bytes()
    for module in (formulas, numerics, ranking, splits, trees)
)


@cache
def digest_of(module: str) -> str:
    """Hash a file of kernels with all that it imports.

    numba watches only a kernel's own file, and would run stale code after an edit to a callee.
    """
    source = (FOLDER / f"{module}.py").read_text("utf-8")
    imported = "".join(map(digest_of, re.findall(r"^from \.(\w+) import", source, re.M)))
    return sha256((source + imported).encode() + _INTERFACES).hexdigest()[:8]
