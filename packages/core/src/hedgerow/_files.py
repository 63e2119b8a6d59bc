"""Atomic file writes: a file is written whole or not at all."""

import errno
import io
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, Final

_NO_ROOM: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Have SIGTERM and SIGHUP run the block's clean-up first, and then end the process as usual.

    A signal that the program handles or ignores is left alone. Only the main thread can do this.
    """
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not interrupt the clean-up.
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [own for own in numbers if is_main and signal.getsignal(own) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield an empty, seekable file that takes the place of `path` if the block succeeds."""
    with unwinding_on_termination(), _replacing(path) as file:
        yield file


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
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
    """Return the error for a full disk, which names the folder and the remedy."""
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
    """Return how a target's temporary files start: with a digest, as its name may be long."""
    return f".{sha256(os.fsencode(target.name)).hexdigest()[:16]}-"
