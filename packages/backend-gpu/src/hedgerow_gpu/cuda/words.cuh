// The words of `quantise.cu`, each read as two 16-bit halves: 0 is the low one and 1 the high one.
// Up to 65,536 halves of either kind add up in 32 bits, so wide gradients need no carry: their
// halves are joined after the sum.

__device__ u32 half_of(u32 word, int half, bool wide) {
    return half ? (u32)((int)word >> 16) : wide ? word & 0xffff : (u32)(short)word;
}

// Adds a sum of one half of word number `index` to lanes (lanes,).
__device__ void add_half(i64* lanes, int index, int half, u32 sum, bool wide) {
    if (wide) add_sum(lanes + index, half ? (i64)(int)sum * 65536 : (i64)sum);
    else add_sum(lanes + 2 * index + half, (int)sum);
}

// Adds word number `index` itself.
__device__ void add_word(i64* lanes, int index, u32 word, bool wide) {
    if (wide) return add_sum(lanes + index, (int)word);
    add_sum(lanes + 2 * index, (short)word);
    add_sum(lanes + 2 * index + 1, (int)word >> 16);
}
