// Ways to a feature's `Entries` at a node. All the block's threads call each function together.

// A node's rows, for a search whose work follows their number and not that of the bins.
struct NodeRows {
    Table table;
    const u32* rows;
    i64 count;
    const u32* words;  // (all rows, n_words)
    int n_words;
    bool wide;

    // Rows that the tree did not draw have no gradients, and a split needs two that have some.
    __device__ bool can_be_parted() const {
        int n_drawn = 0;
        for (i64 at = seat(); at - seat() < count && n_drawn < 2; at += WARP) {
            u32 bits = 0;
            for (int index = 0; at < count && index < n_words; index++) {
                bits |= words[(i64)rows[at] * n_words + index];
            }
            n_drawn += __popc(__ballot_sync(WHOLE_WARP, bits != 0));
        }
        return n_drawn >= 2;
    }

    // The sums of only those bins that hold some of the rows. A bit marks each such bin, and the
    // marks before it give its place.
    __device__ Entries entries(
        int column, Cell zero_bin, int n_values, int n_lanes, Workspace space
    ) const {
        i64* sums = space.words + space.parts->row_sums;
        int* bins = (int*)(space.words + space.parts->row_bins);
        u32* marks = (u32*)(space.words + space.parts->marks);
        int* marks_before = (int*)(space.words + space.parts->marks_before);
        int n_marks = (n_values + WARP - 1) / WARP;
        for (int at = threadIdx.x; at < n_marks; at += blockDim.x) marks[at] = 0;
        __syncthreads();
        for (i64 at = threadIdx.x; at < count; at += blockDim.x) {
            int bin = (int)table.at(rows[at], column, zero_bin);
            if (bin < n_values) atomicOr(marks + bin / WARP, 1u << bin % WARP);
        }
        __syncthreads();

        int n_entries = 0;
        for (int at = seat(); at - seat() < n_marks; at += WARP) {
            int own = at < n_marks ? __popc(marks[at]) : 0;
            int through = n_entries + (int)warp_prefix(own);
            if (at < n_marks && warp_number() == 0) marks_before[at] = through - own;
            n_entries = __shfl_sync(WHOLE_WARP, through, WARP - 1);
        }
        for (i64 i = threadIdx.x; i < (i64)n_entries * n_lanes; i += blockDim.x) sums[i] = 0;
        __syncthreads();

        for (int at = threadIdx.x; at < n_marks; at += blockDim.x) {
            int entry = marks_before[at];
            for (u32 rest = marks[at]; rest; rest &= rest - 1) {
                bins[entry++] = at * WARP + __ffs(rest) - 1;
            }
        }
        // Neighbouring threads take neighbouring words of one row.
        int width = lesser(n_words, (int)blockDim.x), height = blockDim.x / width;
        i64 first = (int)threadIdx.x < width * height ? threadIdx.x / width : count;
        for (i64 at = first; at < count; at += height) {
            int bin = (int)table.at(rows[at], column, zero_bin);
            if (bin >= n_values) continue;
            u32 earlier = marks[bin / WARP] & ((1u << bin % WARP) - 1);
            i64* lanes = sums + (i64)(marks_before[bin / WARP] + __popc(earlier)) * n_lanes;
            for (int index = threadIdx.x % width; index < n_words; index += width) {
                add_word(lanes, index, words[(i64)rows[at] * n_words + index], wide);
            }
        }
        __syncthreads();
        return {sums, n_lanes, n_entries, bins};
    }
};

// Calls visit(first entry, ballot of the filled ones) for each 32 entries, in every thread.
template <class Visit> __device__ void each_filled_ballot(Entries entries, Visit visit) {
    for (int at = seat(); at - seat() < entries.count; at += WARP) {
        visit(at - seat(), __ballot_sync(WHOLE_WARP, at < entries.count && entries.is_filled(at)));
    }
}

// Leaves one threshold, as the core's `RandomThresholds` does: each side of it becomes one entry,
// at its filled bin that is next to the threshold.
__device__ __noinline__ Entries merged_at_random(Entries entries, u64 bits, Workspace space) {
    int n_filled = 0;
    each_filled_ballot(entries, [&](int, u32 ballot) { n_filled += __popc(ballot); });
    if (n_filled <= 2) return entries;
    int to_pass = (int)(bits % (n_filled - 1)), last_left = 0, first_right = 0;
    each_filled_ballot(entries, [&](int first, u32 ballot) {
        for (; ballot && to_pass >= -1; ballot &= ballot - 1, to_pass--) {
            (to_pass >= 0 ? last_left : first_right) = first + __ffs(ballot) - 1;
        }
    });

    i64* sums = space.words + space.parts->merged_sums;
    int* bins = (int*)(space.words + space.parts->merged_bins);
    for (int lane = warp_number(); lane < entries.n_lanes; lane += warps_in_block()) {
        i64 left = 0, right = 0;
        for (int at = seat(); at < entries.count; at += WARP) {
            (at <= last_left ? left : right) += entries.lanes(at)[lane];
        }
        left = warp_prefix(left), right = warp_prefix(right);
        if (seat() == WARP - 1) sums[lane] = left, sums[entries.n_lanes + lane] = right;
    }
    if (threadIdx.x == 0) bins[0] = entries.bin(last_left), bins[1] = entries.bin(first_right);
    __syncthreads();
    return {sums, entries.n_lanes, 2, bins};
}
