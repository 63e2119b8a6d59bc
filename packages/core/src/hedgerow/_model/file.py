"""The model file: an uncompressed zip of a JSON header and `.npy` arrays. It holds no code."""

import io
import json
import math
import warnings
import zipfile
from dataclasses import fields, replace
from typing import Any, BinaryIO, Final

import numpy as np

from hedgerow._data import Targets
from hedgerow._data.schema_json import schema_from_json, schema_to_json
from hedgerow.interfaces import HostArray, ModelFileError, ParameterError, Trees

from .fitted import FittedModel, TargetScaling
from .migration import migrated
from .other_files import TELLING_BYTES, refuse_other_files
from .profile import Profile
from .soundness import check_model
from .suspects import Suspects
from .validation import Validation

FORMAT: Final = "hedgerow"
FORMAT_VERSION: Final = 3

_HEADER: Final = "header.json"
_ZIP_MAGIC: Final = b"PK\x03\x04"

#: Ours take 118 bytes. NumPy gives a header to Python's parser, which a long one can exhaust.
_MOST_ARRAY_HEADER_BYTES: Final = 256

#: An array is read in pieces, so that it is never held twice.
_PIECE_BYTES: Final = 2**24

#: Entries that the header leaves out when they have these values.
_OPTIONAL: Final = {
    "offsets_replace_base": False,
    "sums_exactly": False,
    "resolved": None,
    "objective_outputs": 1,
    "needs_offsets": False,
    "objective_settings": None,
}

#: Each array's dtype in the file, and its number of dimensions.
_ARRAYS: Final = {
    "centre": ("<f8", 1),
    "scale": ("<f8", 1),
    "base_margin": ("<f4", 1),
    "curves": ("<f8", 2),
    "n_nodes": ("<i4", 1),
    "feature": ("<i4", 1),
    "left": ("<i4", 1),
    "threshold": ("<f8", 1),
    "missing_left": ("|b1", 1),
    "n_words": ("<i4", 1),
    "gain": ("<f8", 1),
    "cover": ("<f8", 1),
    "bitsets": ("<u8", 1),
    "values": ("<f4", 2),
    "baseline": ("<f8", 2),
    "profile_marks": ("<f8", 1),
    "profile_counts": ("<i8", 1),
}

#: The arrays that a file has only if its header has these entries.
_ANNOUNCED_BY: Final = {
    "baseline": "has_baseline",
    "profile_marks": "profile",
    "profile_counts": "profile",
}


def write_model(file: BinaryIO, model: FittedModel, checkpoint: Any = None) -> None:
    """Write a model to a seekable file, with any JSON value as its `checkpoint` entry."""
    series = [(data, metric) for data, own in model.curves.items() for metric in own]
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "estimator": model.estimator,
        "aggregation": model.aggregation,
        "parameters": model.parameters,
        "schema": schema_to_json(model.schema),
        "targets": model.targets.to_json(),
        "link": model.link,
        "best_iteration": model.best_iteration,
        "curves": series,
        "checkpoint": checkpoint,
        **({} if model.baseline is None else {"has_baseline": True}),
        **({} if model.validation is None else {"validation": vars(model.validation)}),
        **({} if model.profile is None else {"profile": model.profile.to_json()}),
        **({"suspects": list(map(vars, model.suspects))} if model.suspects else {}),
        **{
            key: value
            for key, usual in _OPTIONAL.items()
            if (value := getattr(model, key)) != usual
        },
    }
    curves = np.array([model.curves[data][metric] for data, metric in series], ndmin=2)
    arrays = {
        "centre": model.scaling.centre,
        "scale": model.scaling.scale,
        "base_margin": model.base_margin,
        "baseline": model.baseline,
        "profile_marks": model.profile and model.profile.marks,
        "profile_counts": model.profile and model.profile.counts,
        "curves": np.where(np.isnan(curves), np.nan, curves)[: len(series)],
        **{field.name: getattr(model.trees, field.name) for field in fields(Trees)},
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(_HEADER), json.dumps(header, sort_keys=True, allow_nan=False))
        for name in _arrays_under(header):
            array = np.ascontiguousarray(arrays[name], _ARRAYS[name][0])
            entry = _entry(f"{name}.npy")
            # From this the archive knows in advance whether the member needs 64-bit sizes.
            entry.file_size = array.nbytes
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, array, (1, 0))


def read_model(file: BinaryIO, name: str) -> tuple[FittedModel, Any]:
    """Return a file's model, fit to predict with, and the checkpoint entry of its header."""
    model, entry = read_as_written(file, name)
    if not isinstance(entry, dict):
        return model, entry
    if entry.get("awaits_calibration"):
        raise ModelFileError(
            f"{name} is the checkpoint of a fit that has not ended, so its intervals are not yet "
            "calibrated and would be too narrow. Run that fit again to finish it. With "
            f"n_estimators={model.n_estimators} or fewer, it returns a model without more rounds."
        )
    if "awaits_calibration" not in entry and model.link == "reg:normal":
        warnings.warn(
            f"{name} is a checkpoint of an earlier release, whose spreads were never calibrated. "
            "Its means hold, but its intervals are too narrow: fit the model again.",
            stacklevel=3,
        )
    return replace(model, trees=without_notes(model.trees)), entry


def without_notes(trees: Trees) -> Trees:
    """Clear the thresholds of splits on sets, where a checkpoint notes how each was grown."""
    return replace(trees, threshold=np.where(trees.n_words > 0, 0.0, trees.threshold))


def read_as_written(file: BinaryIO, name: str) -> tuple[FittedModel, Any]:
    """Return the model, checked so that no kernel reads out of bounds, and the checkpoint entry."""
    try:
        if not (start := file.read(TELLING_BYTES)).startswith(_ZIP_MAGIC):
            refuse_other_files(start, "Hedgerow")
            raise ValueError("it is not a zip archive")
        file = file if file.seekable() else io.BytesIO(start + file.read())
        size = file.seek(0, io.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            text = archive.read(_member(archive, _HEADER, size))
            header = json.loads(text, parse_float=_finite, parse_constant=_finite)
            _check_version(header, name)
            header = migrated(header)
            arrays = {key: _array(archive, key, size) for key in _arrays_under(header)}
        model = _assemble(header, arrays)
        check_model(model)
        return model, header["checkpoint"]
    except (ModelFileError, MemoryError):
        raise
    except ParameterError as error:
        raise ModelFileError(f"{name} is damaged or from a newer Hedgerow: {error}") from error
    except Exception as error:
        # The zip, JSON and `.npy` parsers raise a dozen kinds of error between them.
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(
            f"{name} is truncated, damaged or not a Hedgerow model: {cause}"
        ) from error


def _arrays_under(header: dict[str, Any]) -> list[str]:
    return [
        name for name in _ARRAYS if name not in _ANNOUNCED_BY or header.get(_ANNOUNCED_BY[name])
    ]


def _entry(name: str) -> zipfile.ZipInfo:
    """Return a zip entry with no trace of the time or the operating system."""
    entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    entry.create_system = 3
    entry.external_attr = 0o644 << 16
    return entry


def _member(archive: zipfile.ZipFile, name: str, file_size: int) -> zipfile.ZipInfo:
    if name not in archive.namelist():
        raise KeyError(name)
    entry = archive.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    if not entry.file_size == entry.compress_size <= file_size:
        raise ValueError(f"{name} is not of its declared size")
    return entry


def _array(archive: zipfile.ZipFile, name: str, file_size: int) -> HostArray:
    """Read an array without trusting its declared shape, which could ask for any memory."""
    entry = _member(archive, f"{name}.npy", file_size)
    with archive.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(
            member, _MOST_ARRAY_HEADER_BYTES
        )
        if (dtype.str, len(shape)) != _ARRAYS[name] or by_column:
            raise ValueError(f"{name} has the wrong type")
        if math.prod(shape) * dtype.itemsize != entry.file_size - member.tell():
            raise ValueError(f"{name} is not of its declared size")
        content = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        for start in range(0, len(content), _PIECE_BYTES):
            content.data[start : start + _PIECE_BYTES] = member.read(_PIECE_BYTES)
    return content.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _finite(token: str) -> float:
    if not math.isfinite(number := float(token)):
        raise ValueError(f"its header has the number {token}")
    return number


def _check_version(header: dict[str, Any], name: str) -> None:
    version = header["format_version"]
    if header["format"] != FORMAT or type(version) is not int or version < 1:
        raise ValueError("its header names another format")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, from a newer Hedgerow. This release reads up to "
            f"version {FORMAT_VERSION}: upgrade Hedgerow."
        )


def _assemble(header: dict[str, Any], arrays: dict[str, HostArray]) -> FittedModel:
    curves: dict[str, dict[str, list[float]]] = {}
    for (data, metric), values in zip(header["curves"], arrays["curves"], strict=True):
        curves.setdefault(str(data), {})[str(metric)] = values.tolist()
    schema, profile = schema_from_json(header["schema"]), None
    if stored := header.get("profile"):
        profile = Profile.from_json(stored, arrays["profile_marks"], arrays["profile_counts"])
    return FittedModel(
        estimator=header["estimator"],
        aggregation=header["aggregation"],
        parameters=header["parameters"],
        schema=schema,
        targets=Targets.from_json(header["targets"]),
        link=str(header["link"]),
        scaling=TargetScaling(arrays["centre"], arrays["scale"]),
        base_margin=arrays["base_margin"],
        trees=Trees(**{field.name: arrays[field.name] for field in fields(Trees)}),
        best_iteration=header["best_iteration"],
        curves=curves,
        offsets_replace_base=bool(header.get("offsets_replace_base")),
        sums_exactly=bool(header.get("sums_exactly")),
        resolved=dict(header["resolved"]) if "resolved" in header else None,
        objective_outputs=header.get("objective_outputs", 1),
        needs_offsets=bool(header.get("needs_offsets")),
        objective_settings=dict(header.get("objective_settings", {})) or None,
        baseline=arrays.get("baseline"),
        validation=Validation.from_json(header["validation"]) if "validation" in header else None,
        profile=profile,
        suspects=tuple(Suspects.from_json(own, schema) for own in header.get("suspects", ())),
    )
