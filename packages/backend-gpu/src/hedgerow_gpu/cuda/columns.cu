// Reductions over the rows of `values`, (rows, columns) of type Real. Results start at zero.
#include "common.cuh"
#include "sweep.cuh"

template <class Use>
__device__ void each_value(const Sweep& sweep, const Real* values, int n_columns, Use use) {
    sweep.each_row([&](i64 row) { return widen(values[row * n_columns + sweep.column]); }, use);
}

// Writes each column's largest absolute value, or NaN if it has one, to largest (columns,).
KERNEL magnitudes(const Real* values, i64 n_rows, int n_columns, double* largest) {
    __shared__ i64 shared[SWEEP_THREADS];
    Sweep sweep(n_rows, n_columns);
    // Without their sign, doubles are ordered like their bits, and NaN comes last.
    i64 bits = 0;
    each_value(sweep, values, n_columns, [&](i64, double value) {
        bits = greater(bits, __double_as_longlong(value) & 0x7fffffffffffffffll);
    });
    bits = sweep.fold(bits, shared, [](i64 a, i64 b) { return greater(a, b); });
    if (sweep.leads()) atomicMax((u64*)largest + sweep.column, (u64)bits);
}

// Counts nonzero values, and those of a magnitude below limits (columns,), in counts (2, columns).
KERNEL count_small(
    const Real* values, i64 n_rows, int n_columns, const double* limits, i64* counts
) {
    __shared__ i64 shared[SWEEP_THREADS];
    Sweep sweep(n_rows, n_columns);
    double limit = sweep.active ? limits[sweep.column] : 0.0;
    u32 nonzero = 0, small = 0;
    each_value(sweep, values, n_columns, [&](i64, double value) {
        nonzero += value != 0.0;
        small += value != 0.0 && fabs(value) < limit;
    });
    sweep.add(nonzero, shared, counts + sweep.column);
    sweep.add(small, shared, counts + n_columns + sweep.column);
}

__device__ i64 fixed_point(double value, double scale) { return (i64)rint(value * scale); }

// Sums each column into sums (columns,), in integer steps of 1 / scales (columns,).
KERNEL fixed_sums(const Real* values, i64 n_rows, int n_columns, const double* scales, i64* sums) {
    __shared__ i64 shared[SWEEP_THREADS];
    Sweep sweep(n_rows, n_columns);
    double scale = sweep.active ? scales[sweep.column] : 0.0;
    i64 sum = 0;
    each_value(sweep, values, n_columns, [&](i64, double x) { sum += fixed_point(x, scale); });
    sweep.add(sum, shared, sums + sweep.column);
}

// As `fixed_sums`, into sums (groups, columns) by groups (rows,). The first `n_shared` groups are
// summed in shared memory, which holds eight bytes for each of them and each column of the block.
KERNEL fixed_sums_by_group(
    const Real* values, i64 n_rows, int n_columns, const double* scales, const int* groups,
    int n_shared, i64* sums
) {
    // Low words, then high words: 64-bit atomics on shared memory are loops of compare-and-swap.
    extern __shared__ u32 words[];
    Sweep sweep(n_rows, n_columns);
    int n_cells = n_shared * sweep.width;
    for (int i = threadIdx.x; i < 2 * n_cells; i += blockDim.x) words[i] = 0;
    __syncthreads();

    struct Term {
        int group;
        Real value;
    };
    double scale = sweep.active ? scales[sweep.column] : 0.0;
    int place = threadIdx.x % sweep.width;
    sweep.each_row(
        [&](i64 row) { return Term{groups[row], values[row * n_columns + sweep.column]}; },
        [&](i64, Term term) {
            i64 steps = fixed_point(widen(term.value), scale);
            if (term.group >= n_shared) {
                add_sum(sums + (i64)term.group * n_columns + sweep.column, steps);
                return;
            }
            u32* low = words + term.group * sweep.width + place;
            bool carry = atomicAdd(low, (u32)steps) > ~(u32)steps;
            atomicAdd(low + n_cells, (u32)(steps >> 32) + carry);
        });
    __syncthreads();

    if (!sweep.active) return;
    for (int group = threadIdx.x / sweep.width; group < n_shared; group += sweep.height) {
        const u32* low = words + group * sweep.width + place;
        add_sum(sums + (i64)group * n_columns + sweep.column, (u64)low[n_cells] << 32 | *low);
    }
}
