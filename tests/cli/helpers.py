from hedgerow.interfaces import Roles
from hedgerow_io.cli.fitting import columns_to_learn
from hedgerow_io.locations import DataFiles
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.whole import read_whole


def shape_of(data):
    """Return the schema and the targets of a classifier of these rows."""
    return columns_to_learn(data, "classification")


def read_for(path, shape, target=None, **options):
    """Read a file for such a classifier: to predict, or with a `target`, even (), to score."""
    purpose = ForModel.predicting if target is None else ForModel.scoring
    roles = Roles(target=target or ())
    return read_whole(DataFiles.at(path), purpose(*shape, ReadOptions(**options), roles))
