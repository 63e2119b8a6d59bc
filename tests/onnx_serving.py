"""Running a graph on raw columns as a service would."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

import hedgerow as hr


def session_of(content, n_threads=1):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, 4
    return onnxruntime.InferenceSession(content, options)


def exported(model, folder, **arguments):
    hr.export(model, folder / "model.onnx", inputs="columns", **arguments)
    return session_of((folder / "model.onnx").read_bytes())


def feed_of(frame, missing=""):
    """The inputs for a frame: strings for text, seconds for times, and float64 for the rest."""
    feed = {}
    for name, cells in frame.items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            cells = pd.Series(cells.cat.categories).reindex(cells.cat.codes)
        if cells.dtype.kind == "M":
            cells = cells - pd.Timestamp(0, tz=cells.dt.tz)
        if cells.dtype.kind == "m":
            cells = cells / pd.Timedelta(seconds=1)
        if pd.api.types.infer_dtype(cells) in ("string", "empty"):
            feed[name] = cells.astype(object).fillna(missing).to_numpy(object)
        else:
            feed[name] = cells.to_numpy(float, na_value=np.nan)
    return feed


def check_predictions(model, session, frame, missing="", **margin):
    """The margins have the same bits, so only the link's last digits may differ."""
    found = session.run(None, feed_of(frame, missing) | margin)
    wanted = [model.predict(frame, **margin)]
    if len(found) > 1:
        assert found.pop(0).tolist() == wanted[0].tolist()
        wanted = [model.predict_proba(frame, **margin)]
    assert (found[0].shape, found[0].dtype) == (wanted[0].shape, np.float64)
    np.testing.assert_allclose(found[0], wanted[0], rtol=1e-10, atol=1e-11)
