// Functions of one value, on flat arrays of `n`.
#include "common.cuh"
#include "exponential.cuh"

KERNEL widen_all(const float* values, i64 n, double* results) {
    for (i64 i = grid_thread(); i < n; i += grid_size()) results[i] = widen(values[i]);
}

KERNEL narrow_all(const double* values, i64 n, float* results) {
    for (i64 i = grid_thread(); i < n; i += grid_size()) results[i] = narrow(values[i]);
}

KERNEL exp_all(const double* values, i64 n, double* results) {
    for (i64 i = grid_thread(); i < n; i += grid_size()) results[i] = exact_exp(values[i]);
}

KERNEL log_all(const double* values, i64 n, double* results) {
    for (i64 i = grid_thread(); i < n; i += grid_size()) results[i] = exact_log(values[i]);
}

// `numerics.draw`.
__device__ u64 draw(u64 key, u64 counter) {
    u64 bits = key + (counter + 1) * HASH_STEP;
    bits = (bits ^ bits >> 30) * HASH_FIRST_MULTIPLIER;
    bits = (bits ^ bits >> 27) * HASH_SECOND_MULTIPLIER;
    return bits ^ bits >> 31;
}

// sample (n,): one for each row whose draw is below the limit, else zero.
KERNEL sample_rows(u64 key, i64 first_row, i64 n, u64 limit, float* sample) {
    for (i64 row = grid_thread(); row < n; row += grid_size()) {
        sample[row] = draw(key, first_row + row) < limit ? 1.0f : 0.0f;
    }
}
