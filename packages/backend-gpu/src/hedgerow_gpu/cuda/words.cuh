// The words of `quantise.cu`, each read as two 16-bit halves. Up to 65,536 halves of either kind
// add up in 32 bits, so wide gradients need no carry: their halves are joined after the sum.

__device__ u32 low_half(u32 word, bool wide) { return wide ? word & 0xffff : (u32)(short)word; }
__device__ u32 high_half(u32 word) { return (u32)((int)word >> 16); }

// Adds sums of the low and of the high halves of word number `index` to lanes (lanes,).
__device__ void add_halves(i64* lanes, int index, u32 lows, u32 highs, bool wide) {
    if (wide) {
        add_sum(lanes + index, (i64)(int)highs * 65536 + lows);
    } else {
        add_sum(lanes + 2 * index, (int)lows);
        add_sum(lanes + 2 * index + 1, (int)highs);
    }
}
