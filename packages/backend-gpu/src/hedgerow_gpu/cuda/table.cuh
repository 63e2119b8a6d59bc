// Rows and columns of type Cell, dense or sparse. `Table.arguments` gives the fields in order.

struct Table {
    const Cell* cells;
    i64 row_stride, column_stride;  // if dense, in cells
    const i64* row_starts;  // (rows + 1,) if sparse, else null
    const int* entry_columns;  // (entries,) ascending within each row

    __device__ Cell at(i64 row, int column, Cell absent) const {
        if (!row_starts) return cells[row * row_stride + column * column_stride];
        i64 low = row_starts[row], high = row_starts[row + 1];
        while (low < high) {
            i64 middle = (low + high) / 2;
            if (entry_columns[middle] == column) return cells[middle];
            if (entry_columns[middle] < column) low = middle + 1;
            else high = middle;
        }
        return absent;
    }
};
