"""The step from what a file holds to features and labels."""

from abc import abstractmethod

from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.formats import Content
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.purpose import Purpose


class Conversion(Purpose):
    """A purpose, with its way to turn a table or one batch of it into features and labels."""

    @abstractmethod
    def rows(self, content: Content, reader: CellReader) -> FileData:
        """Return every row, with its columns taken apart by role and converted."""
