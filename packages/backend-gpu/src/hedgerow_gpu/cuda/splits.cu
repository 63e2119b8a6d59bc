// The best split of each node of a table. Cell is the type of a bin.
//
// A node's features are dealt out to `n_groups` groups. Each group gives a candidate, which is a
// record of `SplitCandidates` and then the number of the attempt that found it.
//
// Code that a search does not need would still take its registers, and so leave room for fewer
// blocks. FROM_ROWS picks where the sums come from. PLAIN leaves out monotone constraints, ordered
// categories and random thresholds.
#include "common.cuh"
#include "column.cuh"
#include "draws.cuh"
#include "nodes.cuh"
#include "table.cuh"
#include "words.cuh"
#include "scores.cuh"
#include "categories.cuh"
#include "scan.cuh"
#include "entries.cuh"

// Under a node's key, after those of its children.
constexpr u64 FEATURES_COUNTER = 2, THRESHOLD_COUNTER = 3;

// So many of the largest blocks must fit a multiprocessor, which limits each thread's registers.
constexpr int SEARCH_BLOCKS = PLAIN && (ONE_OUTPUT || !FROM_ROWS) ? 2 : 1;

// The features that a node may use, with its random draw for each.
struct Choice {
    const Feature* features;
    int n_features;
    const bool* allowed;  // (features,), or null for all
    u64 key;

    __device__ bool allows(i64 at) const { return at < n_features && (!allowed || allowed[at]); }
    __device__ u64 draw_of(i64 at) const { return draw(key, features[at].number); }

    // A limit with exactly `count` draws at or below it. Draws never tie, so there is one.
    __device__ u64 limit_for(int count) const {
        u64 low = 0, high = ~0ull;
        while (low < high) {
            u64 middle = low + (high - low) / 2;
            int found = 0;
            for (int at = seat(); at - seat() < n_features; at += WARP) {
                found += __popc(__ballot_sync(WHOLE_WARP, allows(at) && draw_of(at) <= middle));
            }
            if (found == count) return middle;
            if (found < count) low = middle + 1;
            else high = middle;
        }
        return low;
    }
};

// Completes the histograms of one group's features. All are needed, if only by the node's children.
__device__ void subtract(
    const Node* node, const Feature* features, int n_features, int group, int n_groups, i64* pool,
    i64 slot_size, int n_lanes
) {
    i64* own = pool + node->slot * slot_size;
    const i64* parent = pool + node->parent_slot * slot_size;
    const i64* sibling = pool + node->sibling_slot * slot_size;
    for (int at = group; at < n_features; at += n_groups) {
        i64 first = features[at].first_bin * n_lanes, stop = first + features[at].n_bins * n_lanes;
        for (i64 i = first + threadIdx.x; i < stop; i += blockDim.x) own[i] = parent[i] - sibling[i];
    }
    __syncthreads();
}

// Writes candidates (nodes, n_groups) for the nodes that are searched FROM_ROWS, or else for those
// with a histogram in pool (slots, slot_size). A block takes one group of one node at a time.
//
// allowed (nodes, features) and bounds (nodes, 2, outputs) have a row for each tree instead if
// `by_tree`. They and signs (features, outputs) may be null. attempts (n_attempts,) are
// `Growth.node_features`; with none, a node tries all that it is allowed. words is (trees,
// tree_rows, n_words). A block works in its row of scratch, or in shared memory if that is null.
KERNEL __launch_bounds__(SEARCH_THREADS, SEARCH_BLOCKS) search_nodes(
    i64* nodes, i64 n_nodes, int node_size, int n_groups, i64* candidates, int record_size,
    const Rules* rules, const Feature* features, int n_features, const int* signs,
    const bool* allowed, const double* bounds, int by_tree, const int* attempts, int n_attempts,
    int random_thresholds, const Parts* parts, i64* scratch, i64 scratch_size,
    i64* pool, i64 slot_size, const Cell* cells, i64 row_stride, i64 column_stride,
    const i64* row_starts, const int* entry_columns, const Column* columns, int first_feature,
    const u32* words, i64 tree_rows, int n_words, int wide, const u32* order
) {
    extern __shared__ i64 shared_words[];
    Workspace space{scratch ? scratch + blockIdx.x * scratch_size : shared_words, parts};
    int n_lanes = (int)rules->n_lanes, n_outputs = rules->n_outputs();

    for (i64 item = blockIdx.x; item < n_nodes * n_groups; item += gridDim.x) {
        Node* node = node_at(nodes, item / n_groups, node_size);
        if (node->source == CLOSED || (node->source == ROWS) != FROM_ROWS) continue;
        int group = (int)(item % n_groups);
        i64* candidate = candidates + item * (record_size + 1);
        if (threadIdx.x == 0) candidate[RECORD_GAIN] = 0;
        NodeRows rows{};
        if (FROM_ROWS) {
            rows = {
                {cells, row_stride, column_stride, row_starts, entry_columns}, order + node->start,
                node->count, words + node->tree * tree_rows * n_words, n_words, wide != 0};
            if (!rows.can_be_parted()) continue;
        } else if (node->source == SUBTRACTED) {
            subtract(node, features, n_features, group, n_groups, pool, slot_size, n_lanes);
        }

        i64 limits = by_tree ? node->tree : item / n_groups;
        const Rules* own_rules = rules->of_tree(node->tree);
        const double* own_bounds = !PLAIN && bounds ? bounds + limits * 2 * n_outputs : nullptr;
        Search search{
            own_rules, node->totals(), own_bounds, Sums{own_rules, node->totals()}.score(own_bounds),
            space, candidate, n_lanes, record_size - RECORD_LEFT_SUMS - n_lanes};
        Choice choice{
            features, n_features, allowed ? allowed + limits * n_features : nullptr,
            draw(node->key, FEATURES_COUNTER)};

        auto try_feature = [&](i64 at) {
            const Feature* feature = features + at;
            int n_values = (int)feature->n_values, column = (int)feature->number - first_feature;
            Entries entries = FROM_ROWS
                ? rows.entries(column, (Cell)columns[column].zero_bin, n_values, n_lanes, space)
                : Entries{
                      pool + node->slot * slot_size + feature->first_bin * n_lanes, n_lanes, n_values};
            if (!PLAIN && random_thresholds && feature->kind == NUMERIC) {
                u64 bits = draw(draw(node->key, THRESHOLD_COUNTER), feature->number);
                entries = merged_at_random(entries, bits, space);
            }
            search.try_feature(feature, entries, !PLAIN && signs ? signs + at * n_outputs : nullptr);
        };

        // A group goes on to the next attempt without knowing whether another has found a split.
        u64 least = 0;
        for (int attempt = 0; attempt < greater(n_attempts, 1); attempt++) {
            u64 most = n_attempts ? choice.limit_for(attempts[attempt]) : ~0ull;
            for (i64 first = group; first < n_features; first += (i64)WARP * n_groups) {
                i64 own = first + (i64)seat() * n_groups;
                bool is_tried = choice.allows(own);
                if (is_tried && n_attempts) {
                    is_tried = choice.draw_of(own) >= least && choice.draw_of(own) <= most;
                }
                for (u32 rest = __ballot_sync(WHOLE_WARP, is_tried); rest; rest &= rest - 1) {
                    try_feature(first + (i64)(__ffs(rest) - 1) * n_groups);
                }
            }
            if (search.best_gain > 0.0) {
                if (threadIdx.x == 0) candidate[record_size] = attempt;
                break;
            }
            least = most + 1;
        }
    }
}
