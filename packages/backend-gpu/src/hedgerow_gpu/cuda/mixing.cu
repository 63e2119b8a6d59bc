// `TreeBackend.mix_columns`, which makes the lanes of a sketch.
#include "common.cuh"
#include "sweep.cuh"

// values (rows, n_columns) go to mixed (rows, n_mixed), by the three arrays of a `Mixture`.
KERNEL mix_columns(
    const float* values, i64 n_rows, int n_columns, const i64* offsets, const int* columns,
    const double* factors, int n_mixed, float* mixed
) {
    Sweep sweep(n_rows, n_mixed);
    if (!sweep.active) return;
    int first = (int)offsets[sweep.column], n_terms = (int)offsets[sweep.column + 1] - first;
    for (i64 row = sweep.first; row < sweep.stop; row += sweep.step) {
        auto term = [&](int at) {
            return widen(values[row * n_columns + columns[first + at]]) * factors[first + at];
        };
        mixed[row * n_mixed + sweep.column] = narrow(ordered_sum(n_terms, term));
    }
}
