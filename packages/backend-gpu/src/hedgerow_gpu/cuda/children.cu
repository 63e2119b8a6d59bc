// From one level of a batch of trees to the next, with no help from the host.
//
// Each table of a level is (items, trees), and starts at zero. A block takes a tree.
constexpr bool ONE_OUTPUT = false;
#include "common.cuh"
#include "draws.cuh"
#include "nodes.cuh"
#include "scores.cuh"
#include "spans.cuh"

// What a tree's level has turned out to need.
struct Tally {
    i64 n_nodes, n_partition_chunks, n_pairs, n_histogram_chunks;
};

// Gives the block's threads consecutive ranges after `total`, in their order, and returns this
// one's start. It is a barrier.
__device__ i64 claim(i64 wanted, i64& total) {
    __shared__ i64 warp_totals[WARP];
    i64 through = warp_prefix(wanted), start = total + through - wanted;
    if (seat() == WARP - 1) warp_totals[warp_number()] = through;
    __syncthreads();
    for (int warp = 0; warp < warps_in_block(); warp++) {
        if (warp < warp_number()) start += warp_totals[warp];
        total += warp_totals[warp];
    }
    __syncthreads();
    return start;
}

// The core's `SplitGradients.may_split`, which only saves work.
__device__ bool may_split(Node* node, const Rules* rules, bool pure) {
    const i64* totals = node->totals();
    if (node->count < 2) return false;
    if (rules->min_child_rows && totals[rules->n_lanes - 1] < 2 * rules->min_child_rows) return false;
    for (int k = 0; pure && k < rules->n_outputs(); k++) {
        i64 hessian = totals[rules->n_outputs() + lesser(k, rules->n_hessians() - 1)];
        if (totals[k] > 0 && totals[k] < hessian) return true;
    }
    return !pure;
}

// Where a range of `order`, (trees, 2, n_rows), starts in the other half.
__device__ i64 in_other_half(i64 start, i64 n_rows) {
    return start / n_rows % 2 ? start - n_rows : start + n_rows;
}

__device__ i64 chunks_for(i64 n_rows, int chunk_rows) {
    return (n_rows + chunk_rows - 1) / chunk_rows;
}

// Makes the children of the parents that have a split, after `partition` has moved their rows.
//
// children and their spans for the next partition have room for 2 * n_parents. Unless `are_last`,
// the children of a parent of over `pooled_rows` rows are a pair that gets histograms, and the
// smaller one a span in built (most_pairs, trees). The slots from `first_slot` on are laid out like
// `built`, and then once more for the siblings. tallies has a row of `tally_size` for each tree.
KERNEL __launch_bounds__(CHILDREN_THREADS, 1) add_children(
    const Rules* rules, i64* parents, int n_parents, int node_size, i64 n_rows,
    int are_last, int pure, i64 pooled_rows, i64 first_slot, int most_pairs, int chunk_rows,
    i64* children, Span* spans, Span* built, i64* tallies, int tally_size
) {
    int n_lanes = (int)rules->n_lanes;
    Tally tally{};
    for (i64 at = threadIdx.x; at - threadIdx.x < n_parents; at += blockDim.x) {
        Node* parent = at < n_parents ? node_at(parents, in_own_tree(at), node_size) : nullptr;
        bool is_split = parent && parent->record(n_lanes)[RECORD_GAIN] != 0;
        i64 first = claim(2 * is_split, tally.n_nodes);
        auto child = [&](int side) { return node_at(children, in_own_tree(first + side), node_size); };

        i64 n_left = 0, n_right = 0, open_left = 0, open_right = 0;
        if (is_split) {
            n_left = (u32)parent->moved, n_right = parent->count - n_left;
            child(0)->start = in_other_half(parent->start, n_rows), child(0)->count = n_left;
            child(1)->start = child(0)->start + n_left, child(1)->count = n_right;
            for (int lane = 0; lane < n_lanes; lane++) {
                i64 left = parent->record(n_lanes)[RECORD_LEFT_SUMS + lane];
                child(0)->totals()[lane] = left;
                child(1)->totals()[lane] = parent->totals()[lane] - left;
            }
            if (!are_last && may_split(child(0), rules, pure)) open_left = n_left;
            if (!are_last && may_split(child(1), rules, pure)) open_right = n_right;
        }

        bool is_pair = open_left + open_right > 0 && parent->count > pooled_rows;
        i64 left_chunks = chunks_for(open_left, PARTITION_ROWS);
        i64 both_chunks = left_chunks + chunks_for(open_right, PARTITION_ROWS);
        i64 built_chunks = is_pair ? chunks_for(lesser(n_left, n_right), chunk_rows) : 0;
        i64 first_chunk = claim(both_chunks, tally.n_partition_chunks);
        i64 pair = claim(is_pair, tally.n_pairs);
        i64 first_built_chunk = claim(built_chunks, tally.n_histogram_chunks);
        if (!is_split) continue;

        i64 built_slot = first_slot + in_own_tree(pair);
        for (int side = 0; side < 2; side++) {
            Node* own = child(side);
            i64 open_rows = side ? open_right : open_left;
            bool is_smaller = side == (n_right < n_left);
            spans[in_own_tree(first + side)] = {
                own->start, open_rows, first_chunk + side * left_chunks,
                in_other_half(own->start, n_rows)};
            own->tree = blockIdx.y, own->key = draw(parent->key, side);
            if (open_rows) own->source = !is_pair ? ROWS : is_smaller ? BUILT : SUBTRACTED;
            own->slot = is_smaller ? built_slot : built_slot + (i64)most_pairs * gridDim.y;
            own->parent_slot = parent->slot, own->sibling_slot = built_slot;
            if (is_pair && is_smaller) {
                built[in_own_tree(pair)] = {own->start, own->count, first_built_chunk, built_slot};
            }
        }
    }

    for (i64 at = tally.n_nodes + threadIdx.x; at < 2 * (i64)n_parents; at += blockDim.x) {
        spans[in_own_tree(at)].first_chunk = tally.n_partition_chunks;
    }
    for (i64 at = tally.n_pairs + threadIdx.x; at < most_pairs; at += blockDim.x) {
        built[in_own_tree(at)].first_chunk = tally.n_histogram_chunks;
    }
    if (threadIdx.x == 0) *(Tally*)(tallies + blockIdx.y * tally_size) = tally;
}
