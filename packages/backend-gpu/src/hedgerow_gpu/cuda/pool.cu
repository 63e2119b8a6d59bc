// Operations on whole histograms in the pool, (slots, slot_size). Only the first `size` sums of a
// slot are in use. `blocks_on_slot` blocks share each slot.
#include "common.cuh"
#include "spans.cuh"

template <class Visit> __device__ void each_sum(i64 size, int blocks_on_slot, Visit visit) {
    i64 first = (i64)(blockIdx.x % blocks_on_slot) * blockDim.x + threadIdx.x;
    for (i64 i = first; i < size; i += (i64)blocks_on_slot * blockDim.x) visit(i);
}

// Zeroes the slots of the spans. A span's tag is its slot.
KERNEL clear_slots(i64* pool, i64 slot_size, i64 size, int blocks_on_slot, const Span* spans) {
    i64* sums = pool + spans[blockIdx.x / blocks_on_slot].tag * slot_size;
    each_sum(size, blocks_on_slot, [&](i64 i) { sums[i] = 0; });
}

// Subtracts each span's histogram from its parent's in parent_slots, which leaves its sibling's.
KERNEL subtract_slots(
    i64* pool, i64 slot_size, i64 size, int blocks_on_slot, const Span* spans,
    const int* parent_slots
) {
    const i64* child = pool + spans[blockIdx.x / blocks_on_slot].tag * slot_size;
    i64* parent = pool + parent_slots[blockIdx.x / blocks_on_slot] * slot_size;
    each_sum(size, blocks_on_slot, [&](i64 i) { parent[i] -= child[i]; });
}
