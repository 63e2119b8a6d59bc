// Floats of type Cell as unsigned integers of type Key in the same order, and back. Integers take
// the library's radix sort, and no compiler option can change how they compare.
#include "common.cuh"

constexpr Key SIGN = (Key)1 << (8 * sizeof(Key) - 1);
constexpr Key INFINITE = (Key)(sizeof(Key) == 4 ? 0x7f800000ull : 0x7ff0000000000000ull);
constexpr Key NAN_KEY = ~(Key)0;

union Bits {
    Cell value;
    Key key;
};

// Makes the sort keys (rows,) of one column, whose cells are `stride` apart.
KERNEL make_keys(const Cell* column, i64 stride, i64 n_rows, Key* keys) {
    for (i64 row = grid_thread(); row < n_rows; row += grid_size()) {
        // Loaded as a float, its sign would be set by a float instruction, which may flush it.
        Key bits = ((const Key*)column)[row * stride];
        keys[row] = (bits & ~SIGN) > INFINITE ? NAN_KEY : bits & SIGN ? ~bits : bits | SIGN;
    }
}

// Turns sorted keys into values (rows,). n_present (1,), zero at first, counts those before NaNs.
KERNEL read_keys(const Key* keys, i64 n_rows, double* values, i64* n_present) {
    for (i64 row = grid_thread(); row < n_rows; row += grid_size()) {
        Bits bits;
        bits.key = keys[row] & SIGN ? keys[row] ^ SIGN : ~keys[row];
        values[row] = widen(bits.value);
        if (keys[row] != NAN_KEY && (row + 1 == n_rows || keys[row + 1] == NAN_KEY)) {
            *n_present = row + 1;
        }
    }
}
