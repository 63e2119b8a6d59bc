// Walking fitted trees over features of type Cell, into sums of type Total.
//
// nodes are those of all trees, end to end; roots (trees,) says where each tree starts.
#include "common.cuh"
#include "table.cuh"

struct Node {
    int feature;  // negative at a leaf
    int left;  // the left child's number in its tree; the right child is the next
    int missing_left;
    int n_words;  // of the bitset; zero for a numeric split
    double threshold;
    i64 place;  // a leaf's row of values, or where a split's bitset starts
};

__device__ bool goes_left(const Node& node, double value, const u64* bitsets) {
    if (value != value) return node.missing_left;
    if (node.n_words == 0) return value <= node.threshold;
    return value > -1.0 && value < 64.0 * node.n_words && has_bit(bitsets + node.place, (i64)value);
}

__device__ int find_leaf(
    const Table& table, i64 row, const Node* tree, const u64* bitsets, int at
) {
    while (tree[at].feature >= 0) {
        double value = widen(table.at(row, tree[at].feature, 0));
        at = tree[at].left + !goes_left(tree[at], value, bitsets);
    }
    return at;
}

__device__ float plus_leaf(float margin, float leaf) { return add_floats(margin, leaf); }
__device__ i64 plus_leaf(i64 votes, float leaf) {
    return votes + (i64)rint(widen(leaf) * VOTE_SCALE);
}

// totals (rows, outputs) += the rows of values (leaves, outputs), one tree after another.
// A thread takes a row and up to PREDICTED_OUTPUTS outputs, which it keeps in registers.
KERNEL sum_leaves(
    const Cell* cells, i64 row_stride, i64 column_stride, const i64* row_starts,
    const int* entry_columns, i64 n_rows, const Node* nodes, const i64* roots, int n_trees,
    const u64* bitsets, const float* values, int n_outputs, Total* totals
) {
    Table table{cells, row_stride, column_stride, row_starts, entry_columns};
    int threads_on_row = (n_outputs + PREDICTED_OUTPUTS - 1) / PREDICTED_OUTPUTS;
    for (i64 i = grid_thread(); i < n_rows * threads_on_row; i += grid_size()) {
        i64 row = i / threads_on_row;
        int first = (int)(i % threads_on_row) * PREDICTED_OUTPUTS, count = n_outputs - first;
        Total* own = totals + row * n_outputs + first;
        Total sums[PREDICTED_OUTPUTS];
#pragma unroll
        for (int k = 0; k < PREDICTED_OUTPUTS; k++) sums[k] = k < count ? own[k] : Total(0);
        for (int number = 0; number < n_trees; number++) {
            const Node* tree = nodes + roots[number];
            i64 place = tree[find_leaf(table, row, tree, bitsets, 0)].place;
#pragma unroll
            for (int k = 0; k < PREDICTED_OUTPUTS; k++) {
                if (k < count) sums[k] = plus_leaf(sums[k], values[place * n_outputs + first + k]);
            }
        }
#pragma unroll
        for (int k = 0; k < PREDICTED_OUTPUTS; k++) {
            if (k < count) own[k] = sums[k];
        }
    }
}

// Moves reached (rows, trees), node numbers within each tree, down to the leaves.
KERNEL descend(
    const Cell* cells, i64 row_stride, i64 column_stride, const i64* row_starts,
    const int* entry_columns, i64 n_rows, const Node* nodes, const i64* roots, int n_trees,
    const u64* bitsets, int* reached
) {
    Table table{cells, row_stride, column_stride, row_starts, entry_columns};
    for (i64 i = grid_thread(); i < n_rows * n_trees; i += grid_size()) {
        reached[i] = find_leaf(table, i / n_trees, nodes + roots[i % n_trees], bitsets, reached[i]);
    }
}
