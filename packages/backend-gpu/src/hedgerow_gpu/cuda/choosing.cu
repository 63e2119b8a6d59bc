// The best of the candidates that `splits.cu` has found for each node.
#include "common.cuh"
#include "nodes.cuh"

// The earliest attempt wins, then the highest gain, then the lowest feature. Positive doubles are
// ordered like their bits.
__device__ bool beats(const i64* one, const i64* other, int record_size) {
    if (one[RECORD_GAIN] == 0 || other[RECORD_GAIN] == 0) return one[RECORD_GAIN] != 0;
    if (one[record_size] != other[record_size]) return one[record_size] < other[record_size];
    if (one[RECORD_GAIN] != other[RECORD_GAIN]) return one[RECORD_GAIN] > other[RECORD_GAIN];
    return one[RECORD_FEATURE] < other[RECORD_FEATURE];
}

// Copies each node's best candidate to its record, which starts at zero. A warp takes a node.
KERNEL choose_splits(
    i64* nodes, i64 n_nodes, int node_size, int n_groups, const i64* candidates, int record_size,
    int n_lanes
) {
    if (grid_warp() >= n_nodes) return;
    Node* node = node_at(nodes, grid_warp(), node_size);
    if (node->source == CLOSED) return;
    auto of = [&](int group) {
        return candidates + (grid_warp() * n_groups + group) * (record_size + 1);
    };
    int best = seat() % n_groups;
    for (int group = seat() + WARP; group < n_groups; group += WARP) {
        if (beats(of(group), of(best), record_size)) best = group;
    }
    for (int distance = WARP / 2; distance > 0 && n_groups > 1; distance /= 2) {
        int other = __shfl_xor_sync(WHOLE_WARP, best, distance);
        if (beats(of(other), of(best), record_size)) best = other;
    }
    if (of(best)[RECORD_GAIN] == 0) return;
    for (int at = seat(); at < record_size; at += WARP) node->record(n_lanes)[at] = of(best)[at];
}
