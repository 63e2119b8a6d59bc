"""Atomic file writes: a file is written whole or not at all."""

import errno
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, Final

_NO_ROOM: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield an empty, seekable file that takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f"{_draft_prefix(target)}{secrets.token_hex(8)}.tmp"
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe must be written to, never replaced.
            with open(path, "wb") as stream:
                yield (content := io.BytesIO())
                stream.write(content.getvalue())
            return
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft) or error.errno in _NO_ROOM:
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing_in(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    """If the disk fills up, name the folder of these working files. None is the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM or error.filename:
            raise
        raise no_room(folder, error.strerror, error.errno) from None


def no_room(
    folder: str | os.PathLike[str] | None, cause: str | None, number: int = errno.ENOSPC
) -> OSError:
    remedy = "Free some space, or name a cache folder on a larger disk"
    return OSError(number, f"{cause}. {remedy}", os.fspath(folder or tempfile.gettempdir()))


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Delete the temporary files of killed writers of `path`. Nobody may be writing it now."""
    target = Path(os.path.realpath(path))
    prefix = _draft_prefix(target)
    with suppress(OSError):
        for name in os.listdir(target.parent):
            if name.startswith(prefix):
                os.unlink(target.parent / name)


def _draft_prefix(target: Path) -> str:
    """The prefix of a target's temporary files: a digest, since its name may be very long."""
    return f".{sha256(os.fsencode(target.name)).hexdigest()[:16]}-"
