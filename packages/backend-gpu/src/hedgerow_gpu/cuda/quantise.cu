// Quantising split gradients. A row's lanes are packed into 32-bit words: one lane to a word if
// they are `wide`, else two, the first in the low half. An odd last half is zero.
#include "common.cuh"
#include "sweep.cuh"

// gradients (rows, lanes) times scales (lanes,) go to words (rows, n_words), and their sums are
// added to totals (lanes,). order (rows,) receives the root's rows.
KERNEL quantise(
    const Real* gradients, i64 n_rows, int n_lanes, int n_outputs, const double* scales, int wide,
    int n_words, u32* words, i64* totals, u32* order
) {
    __shared__ i64 shared[SWEEP_THREADS];
    Sweep sweep(n_rows, n_words);
    int first = wide ? sweep.column : 2 * sweep.column, second = first + 1;
    bool paired = sweep.active && !wide && second < n_lanes;
    double first_scale = sweep.active ? scales[first] : 0.0;
    double second_scale = paired ? scales[second] : 0.0;
    double limit = wide ? 2147483647.0 : 32767.0;

    auto steps = [&](i64 row, int lane, double scale) {
        double value = widen(gradients[row * n_lanes + lane]);
        int rounded = (int)clip(rint(value * scale), -limit, limit);
        return lane < n_outputs ? rounded : greater(rounded, (int)(value > 0.0));
    };
    struct Pair {
        int first, second;
    };
    i64 first_total = 0, second_total = 0;
    sweep.each_row(
        [&](i64 row) {
            int second_steps = paired ? steps(row, second, second_scale) : 0;
            return Pair{steps(row, first, first_scale), second_steps};
        },
        [&](i64 row, Pair pair) {
            first_total += pair.first;
            second_total += pair.second;
            u32 halves = (pair.first & 0xffff) | (u32)pair.second << 16;
            words[row * n_words + sweep.column] = wide ? pair.first : halves;
            if (sweep.column == 0) order[row] = (u32)row;
        });
    sweep.add(first_total, shared, totals + first);
    sweep.add(second_total, shared, totals + second);
}
