"""Packing the installed Hedgerow into wheels, so that a saved model can carry them."""

import csv
import io
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Final

#: The packages that serving needs, each of which has the name of its distribution. They are pure
#: Python.
_PACKAGES: Final = ("hedgerow", "hedgerow_interop")

_TAG: Final = "py3-none-any"
_WHEEL: Final = f"Wheel-Version: 1.0\nGenerator: hedgerow\nRoot-Is-Purelib: true\nTag: {_TAG}\n"


def installed_wheels() -> dict[str, bytes]:
    """Return each wheel by its path in an MLflow model, from whose folder MLflow runs pip."""
    return dict(map(_wheel, _PACKAGES))


def _wheel(package: str) -> tuple[str, bytes]:
    # The package's folder is listed, since an editable install records none of its files.
    installed, folder = distribution(package), Path(str(files(package)))
    members = {
        path.relative_to(folder.parent).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".py", ".typed")
    }
    stem = f"{package}-{installed.version}"
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := installed.read_text(name)) is not None:
            members[f"{stem}.dist-info/{name}"] = text.encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    members[record] = _record(members, record)

    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"wheels/{stem}-{_TAG}.whl", wheel.getvalue()


def _record(members: dict[str, bytes], own_name: str) -> bytes:
    """Return a wheel's list of its files, with their hashes and sizes."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for name, content in members.items():
        digest = urlsafe_b64encode(sha256(content).digest()).rstrip(b"=").decode()
        writer.writerow((name, f"sha256={digest}", len(content)))
    writer.writerow((own_name, "", ""))
    return text.getvalue().encode()
