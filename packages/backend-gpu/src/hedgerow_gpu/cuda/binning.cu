// Binning: features of type Cell become bins of type Bin, numbered from zero within each feature.
#include "common.cuh"
#include "column.cuh"
#include "sweep.cuh"

__device__ Bin bin_of(double value, const Column& column, const double* upper_edges) {
    if (value != value) return (Bin)column.n_values;
    if (column.categorical) return (Bin)value;
    const double* edges = upper_edges + column.first_edge;
    int low = 0, high = (int)column.n_values - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (edges[middle] < value) low = middle + 1;
        else high = middle;
    }
    return (Bin)low;
}

// Bins dense cells into bins (rows, padded_columns), leaving the padding. Strides are in cells.
KERNEL bin_dense(
    const Cell* cells, i64 row_stride, i64 column_stride, i64 n_rows, int n_columns,
    const Column* columns, const double* upper_edges, int padded_columns, Bin* bins
) {
    Sweep sweep(n_rows, n_columns);
    if (!sweep.active) return;
    Column column = columns[sweep.column];
    sweep.each_row(
        [&](i64 row) { return widen(cells[row * row_stride + sweep.column * column_stride]); },
        [&](i64 row, double value) {
            bins[row * padded_columns + sweep.column] = bin_of(value, column, upper_edges);
        });
}

// Bins the stored entries of a sparse matrix: cells (entries,) into bins (entries,).
KERNEL bin_sparse(
    const Cell* cells, const int* entry_columns, i64 n_entries, const Column* columns,
    const double* upper_edges, Bin* bins
) {
    for (i64 i = grid_thread(); i < n_entries; i += grid_size()) {
        bins[i] = bin_of(widen(cells[i]), columns[entry_columns[i]], upper_edges);
    }
}
