// Adding the leaves of the tree that has just been grown.
#include "common.cuh"
#include "sweep.cuh"

// margins (rows, outputs) += node_values (nodes, outputs) at row_nodes (rows,).
KERNEL add_leaves(
    float* margins, i64 n_rows, int n_outputs, const int* row_nodes, const float* node_values
) {
    Sweep sweep(n_rows, n_outputs);
    sweep.each_row(
        [&](i64 row) {
            float leaf = node_values[(i64)row_nodes[row] * n_outputs + sweep.column];
            return add_floats(margins[row * n_outputs + sweep.column], leaf);
        },
        [&](i64 row, float margin) { margins[row * n_outputs + sweep.column] = margin; });
}
