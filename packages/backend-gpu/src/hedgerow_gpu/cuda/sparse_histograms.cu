// Histograms of sparse bins of type Bin. The stored entries are added, and the bin of zero then
// takes whatever is missing from the node's totals.
//
// offsets (columns,): where each column starts in a histogram, or -1 to skip it.
// pool (slots, slot_size) holds histograms, (bins, lanes), and a span's tag is its slot.
// totals (spans, trees, lanes) start at zero, and receive the sums of each span's rows.
#include "common.cuh"
#include "spans.cuh"
#include "words.cuh"

// Adds the stored entries of each span's rows to its histogram.
// bins, entry_columns (entries,); words (trees, tree_rows, n_words). A block takes a chunk, and a
// warp a row.
//
// Blocks would contend for the bins of common columns, so a chunk of `least_tiled_rows` or more
// sums those in a tile of shared memory. tile_offsets (columns,) is where a column starts there, or
// -1; tile_bins (n_tile_bins,) is where each of the tile's bins belongs in a histogram.
KERNEL add_entries(
    const Bin* bins, const i64* row_starts, const int* entry_columns, const int* offsets,
    const int* tile_offsets, const int* tile_bins, int n_tile_bins, int least_tiled_rows,
    const u32* words, i64 tree_rows, int n_words, int wide, const u32* order, const Span* spans,
    int n_spans, int chunk_rows, i64* pool, i64 slot_size, int n_lanes, i64* totals
) {
    // (2, tile bins, words): the sums of low halves, then of high ones.
    extern __shared__ u32 sums[];
    Chunk chunk(spans, n_spans, chunk_rows, blockIdx.x);
    if (chunk.is_empty()) return;
    words += blockIdx.y * tree_rows * n_words;
    i64* histogram = pool + spans[chunk.span].tag * slot_size;
    int n_cells = chunk.stop - chunk.start >= least_tiled_rows ? n_tile_bins * n_words : 0;
    for (int i = threadIdx.x; i < 2 * n_cells; i += blockDim.x) sums[i] = 0;
    __syncthreads();

    for (i64 at = chunk.start + warp_number(); at < chunk.stop; at += warps_in_block()) {
        i64 row = order[at], first = row_starts[row];
        for (i64 i = seat(); i < (row_starts[row + 1] - first) * n_words; i += WARP) {
            i64 entry = first + i / n_words;
            int column = entry_columns[entry], index = (int)(i % n_words);
            u32 word = words[row * n_words + index];
            if (word == 0 || offsets[column] < 0) continue;
            if (n_cells && tile_offsets[column] >= 0) {
                int cell = (tile_offsets[column] + (int)bins[entry]) * n_words + index;
                atomicAdd(sums + cell, half_of(word, 0, wide));
                atomicAdd(sums + n_cells + cell, half_of(word, 1, wide));
            } else {
                i64* lanes = histogram + ((i64)offsets[column] + bins[entry]) * n_lanes;
                add_word(lanes, index, word, wide);
            }
        }
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < n_cells; cell += blockDim.x) {
        i64* lanes = histogram + (i64)tile_bins[cell / n_words] * n_lanes;
        for (int half = 0; half < 2; half++) {
            add_half(lanes, cell % n_words, half, sums[half * n_cells + cell], wide);
        }
    }

    for (int i = warp_number(); i < 2 * n_words; i += warps_in_block()) {
        int index = i / 2, half = i % 2;
        u32 sum = 0;
        for (i64 at = chunk.start + seat(); at < chunk.stop; at += WARP) {
            sum += half_of(words[(i64)order[at] * n_words + index], half, wide);
        }
        sum = (u32)warp_prefix(sum);
        if (seat() == WARP - 1) add_half(totals + chunk.span * n_lanes, index, half, sum, wide);
    }
}

// Gives each feature's bin of zero what its other bins lack of the totals. bounds (features + 1,)
// and zero_bins (features,) are positions in a histogram. `n_spans` counts those of all trees.
KERNEL fill_zero_bins(
    const int* bounds, const int* zero_bins, int n_features, const Span* spans, int n_spans,
    const i64* totals, i64* pool, i64 slot_size, int n_lanes
) {
    for (i64 i = grid_thread(); i < (i64)n_spans * n_features * n_lanes; i += grid_size()) {
        i64 lane = i % n_lanes, feature = i / n_lanes % n_features, span = i / n_lanes / n_features;
        if (spans[span].count == 0) continue;
        i64* sums = pool + spans[span].tag * slot_size + lane;
        i64 rest = totals[span * n_lanes + lane];
        for (i64 bin = bounds[feature]; bin < bounds[feature + 1]; bin++) {
            rest -= sums[bin * n_lanes];
        }
        sums[(i64)zero_bins[feature] * n_lanes] += rest;
    }
}
