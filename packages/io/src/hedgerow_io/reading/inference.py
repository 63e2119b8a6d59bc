"""Infers the column types of a training file from its text cells."""

from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit import counted, shown
from hedgerow.toolkit.data import has_much_to_read
from hedgerow_io.messages import note, option
from hedgerow_io.reading import dates, numbers, text
from hedgerow_io.reading.categories import Unseen
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.totals import refuse_totals

_ZERO_LED = r"^0\d+$"
# At most 15 digits, which a float64 holds exactly.
_WHOLE = r"^-?(0|[1-9]\d{0,14})(\.0*)?$"


@dataclass(frozen=True)
class CellReader:
    """Parses text columns with one file's decimal mark, date order and other options."""

    options: ReadOptions
    decimal: str | None
    doubtful_points: bool = False
    #: By column, the categories that a model does not know, over all the rows read so far.
    unseen: dict[str, Unseen] = field(default_factory=lambda: defaultdict(Unseen))
    #: By column, the order of day, month and year, if the dates showed it or the user gave it.
    date_orders: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: object, options: ReadOptions) -> "CellReader":
        """Return the reader for a file's content. Raise if a CSV file ends in a row of totals."""
        if not isinstance(cells, Cells):
            return cls(options, options.decimal)
        separator = cells.layout.separator
        decimal = options.decimal or numbers.find_decimal_mark(cells.table, separator)
        if decimal == "," and not options.decimal:
            note(
                f"Read commas in numbers as decimal marks. {option('decimal', '.')} says otherwise."
            )
        if options.skip_footer is None:
            refuse_totals(cells.table, decimal)
        return cls(options, decimal, doubtful_points=decimal is None and separator == ";")

    def note_losses(self, n_unlabelled: int) -> None:
        """Tell of the categories that were not known, and of the rows that had no label."""
        for name, unseen in self.unseen.items():
            if unseen.count:
                note(
                    f"Column {shown(name)}: {unseen.count:,} of {unseen.total:,} values were not "
                    f"seen in training, such as {unseen.example}."
                )
        if n_unlabelled:
            note(f"Left out {counted(n_unlabelled, 'row')} with no value for the target.")

    def numbers(self, name: str, cells: pa.ChunkedArray, advice: str = "") -> pa.ChunkedArray:
        """Parse a column as numbers, or as booleans, which count as 0 and 1."""
        if (truths := _truths(cells)) is not None:
            return truths
        if self.doubtful_points:
            numbers.refuse_doubtful_points(name, cells)
        read = numbers.read_numbers(name, cells, self.decimal, advice)
        return numbers.without_marked_numbers(read, self.options.missing)

    def dates(
        self, name: str, cells: pa.ChunkedArray, advice: str = "", usual_order: str | None = None
    ) -> pa.ChunkedArray:
        """Parse a column as dates, in the `usual_order` if that fits and no option gives another.

        `advice` is appended to the error if the column holds other things.
        """
        read, orders = dates.read_dates(name, cells, self.options.date_order, usual_order, advice)
        if len(orders) == 1:
            self.date_orders[name] = orders[0]
        return read

    def categories(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse categories as booleans or integers if they all are, as in Parquet, else as text."""
        if (truths := _truths(cells)) is not None:
            return truths
        values = text.without_markers(cells)
        if 0 < text.matching(values, _WHOLE) == len(values) - values.null_count:
            return self.numbers(name, values).cast(pa.int64())
        return text.one_spelling(name, cells, self.options.spellings)

    def codes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse categories that were numbers in training. A word counts as an unknown category."""
        if (truths := _truths(cells)) is not None:
            return truths
        try:
            return cells.cast(pa.int64())  # Long identifiers do not fit a float64.
        except pa.ArrowInvalid:
            return numbers.parse_numbers(cells, self.decimal)

    def feature(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse a feature as `infer` does, but leave amounts such as $1,788 as text.

        The model reads them, as it does for Python, and so takes them from either afterwards.
        """
        try:
            return self.infer(name, cells)
        except DataError:
            values = text.without_markers(cells)
            if not numbers.are_amounts(values):
                raise
        if self.decimal == "," or self.doubtful_points:
            numbers.refuse_doubtful_amounts(name, values)
        return values

    def infer(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse a column as the type of most of its cells, so that an odd cell is reported."""
        advice = f" If the column holds categories, pass {option('categorical', name)}."
        plain = numbers.plain_numbers(cells, self.decimal)
        if plain is not None and not self.doubtful_points and not text.matching(cells, _ZERO_LED):
            return numbers.without_marked_numbers(plain, self.options.missing)
        values = text.without_markers(cells)
        if dates.mostly_dates(values):
            return self.dates(name, values, advice)
        are_words = not numbers.mostly_numbers(values)
        if are_words and self.options.spellings is None and _is_free_text(cells):
            return cells
        if are_words or _holds_codes(name, values):
            return self.categories(name, cells)
        return self.numbers(name, values, advice)


def _is_free_text(cells: pa.ChunkedArray) -> bool:
    """Return whether a model will read the words, so that "Fine" beside "fine." is no slip."""
    return has_much_to_read(own.as_py() for own in pc.unique(cells).drop_null())


def _truths(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return the cells as booleans if all of them are true or false, and else None."""
    # The cast takes 0 and 1 too, which alone are numbers.
    if not text.matching(cells, "(?i)^(true|false)$"):
        return None
    try:
        return text.without_markers(cells).cast(pa.bool_())
    except pa.ArrowInvalid:
        return None


def _holds_codes(name: str, cells: pa.ChunkedArray) -> bool:
    """Return whether digits are codes such as postcodes: of one length, some led by a zero."""
    zero_led = pc.match_substring_regex(cells, _ZERO_LED)
    if not pc.any(zero_led).as_py():
        return False
    found = f"Column {shown(name)} has a leading zero: {text.first_where(cells, zero_led)}."
    if pc.count_distinct(pc.utf8_length(cells)).as_py() > 1:
        raise DataError(
            f"{found} Pass {option('categorical', name)} if it holds codes, "
            f"or {option('numeric', name)} if it holds numbers."
        )
    note(f"{found} Read it as categories; {option('numeric', name)} reads numbers.")
    return True
