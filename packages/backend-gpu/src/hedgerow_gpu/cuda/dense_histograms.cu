// Histograms of dense bins of type Bin.
//
// A row's bins are read in packs of 32 bits. A strand is one pack with one gradient word, and each
// thread keeps to one strand. A block sums one chunk of a node's rows into a tile of strands in
// shared memory, (bins of a pack, 2 halves, width). At a width of 16 a warp takes two rows, which
// start with opposite halves, so each thread has a memory bank to itself whatever its bins are.
#include "common.cuh"
#include "spans.cuh"
#include "words.cuh"

constexpr int BINS_IN_PACK = 4 / sizeof(Bin);

// Rows that a thread loads before it adds the first.
constexpr int AHEAD = 8;

struct Pack {
    i64 number;  // in a row
    i64 first_bin, n_bins;  // in the histogram
};

// Strand s has pack s / words_in_row of the list `packs`, and word s % words_in_row.
struct Tile {
    i64 first_strand, n_strands;
    i64 width;  // a power of two
    i64 height;  // the most bins of its packs, or zero if they are too many for shared memory
};

// One thread's share of a chunk.
struct Share {
    const u32 *bins, *words;  // its pack and its word in row 0
    int packs_in_row, words_in_row;
    const u32* rows;
    int first, n_rows, step;
    int offsets[BINS_IN_PACK];  // among the pack's bins; negative for a column to skip
    bool wide;

    // Calls add(bin of the pack, half, its value) for each row, feature and half.
    template <class Add> __device__ void each_bin(int first_half, Add add) const {
        for (int at = first; at < n_rows; at += AHEAD * step) {
            u32 packs[AHEAD], values[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                u64 row = rows[lesser(at + i * step, n_rows - 1)];
                packs[i] = bins[row * packs_in_row];
                values[i] = words[row * words_in_row];
            }
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                if (values[i] == 0 || at + i * step >= n_rows) continue;
                u32 one = half_of(values[i], first_half, wide);
                u32 other = half_of(values[i], 1 - first_half, wide);
#pragma unroll
                for (int j = 0; j < BINS_IN_PACK; j++) {
                    if (offsets[j] < 0) continue;
                    int bin = offsets[j] + (int)(Bin)(packs[i] >> 8 * sizeof(Bin) * j);
                    add(bin, first_half, one);
                    add(bin, 1 - first_half, other);
                }
            }
        }
    }
};

// Adds each span's rows to its histogram, in integer steps.
// bins (rows, packs_in_row) packs; words (trees, rows, words_in_row); packs: those to read;
// offsets (padded columns,): where each column starts in a histogram, or -1 to skip it.
// pool (slots, slot_size) holds histograms, (bins, lanes), and a span's tag is its slot.
// Blocks that follow each other take the tiles of one chunk, so they find its rows in the cache.
KERNEL __launch_bounds__(1024) dense_histograms(
    const Bin* bins, int packs_in_row, const Pack* packs, const int* offsets, const Tile* tiles,
    int n_tiles, const u32* words, i64 tree_rows, int words_in_row, int wide, const u32* order,
    const Span* spans, int n_spans, int chunk_rows, i64* pool, i64 slot_size, int n_lanes
) {
    extern __shared__ u32 sums[];
    Tile tile = tiles[blockIdx.x % n_tiles];
    Chunk chunk(spans, n_spans, chunk_rows, blockIdx.x / n_tiles);
    if (chunk.is_empty()) return;
    int width = (int)tile.width, n_rows = (int)(chunk.stop - chunk.start);
    int place = threadIdx.x % width, first_row = threadIdx.x / width, step = blockDim.x / width;
    bool is_spare = place >= tile.n_strands;
    i64 strand = tile.first_strand + (is_spare ? 0 : place);
    Pack pack = packs[strand / words_in_row];
    int word = (int)(strand % words_in_row), n_bins = is_spare ? 0 : (int)pack.n_bins;

    Share share{
        (const u32*)bins + pack.number, words + blockIdx.y * tree_rows * words_in_row + word,
        packs_in_row, words_in_row, order + chunk.start, first_row, is_spare ? 0 : n_rows, step,
        {}, wide != 0};
#pragma unroll
    for (int j = 0; j < BINS_IN_PACK; j++) {
        share.offsets[j] = offsets[pack.number * BINS_IN_PACK + j] - (int)pack.first_bin;
    }
    i64* histogram = pool + spans[chunk.span].tag * slot_size + pack.first_bin * n_lanes;
    auto add_to_pool = [&](int bin, int half, u32 sum) {
        add_half(histogram + (i64)bin * n_lanes, word, half, sum, wide);
    };

    // A few rows cost less than clearing and flushing a tile.
    if (tile.height == 0 || n_rows * BINS_IN_PACK < tile.height) {
        share.each_bin(0, add_to_pool);
        return;
    }

    auto cell = [&](int bin, int half) { return sums + (2 * bin + half) * width + place; };
    int own_half = first_row % 2;
    for (int bin = first_row / 2; bin < n_bins; bin += step / 2) *cell(bin, own_half) = 0;
    __syncthreads();
    share.each_bin(own_half, [&](int bin, int half, u32 term) { atomicAdd(cell(bin, half), term); });
    __syncthreads();
    for (int bin = first_row / 2; bin < n_bins; bin += step / 2) {
        add_to_pool(bin, own_half, *cell(bin, own_half));
    }
}
