// Rules, sums and scores for the split kernels, in the reference evaluator's order of operations.
//
// With the switch ONE_OUTPUT, the compiler knows that every loop over outputs has one turn.

// `SplitRules`. In memory it is followed by two arrays of doubles.
struct Rules {
    i64 n_lanes, output_count, max_cat_threshold, min_child_rows;
    double reg_lambda, min_gain, min_child_weight, cat_smooth, min_cat_weight, category_cost;
    double full_caution;

    // `formulas.caution` and `formulas.smoothing_share`.
    __device__ double caution(double n_categories) const {
        return n_categories / greater(n_categories, full_caution);
    }
    __device__ double smoothing_share(double n_categories) const {
        return clip((4.0 * caution(n_categories) - 1.0) / 3.0, 0.0, 1.0);
    }

    __device__ const double* units() const { return (const double*)(this + 1); }  // (lanes,)
    __device__ const double* reg_alpha() const { return units() + n_lanes; }  // (outputs,)
    __device__ int n_outputs() const { return ONE_OUTPUT ? 1 : (int)output_count; }
    __device__ int n_hessians() const {
        return ONE_OUTPUT ? 1 : (int)n_lanes - n_outputs() - (min_child_rows > 0);
    }

    // The rules of a batch's trees lie end to end.
    __device__ const Rules* of_tree(i64 tree) const {
        i64 size = sizeof(Rules) / sizeof(i64) + n_lanes + n_outputs();
        return (const Rules*)((const i64*)this + tree * size);
    }
};

enum Kind { NUMERIC, ONE_HOT, ORDERED };

struct Feature {
    i64 number;  // the feature's global number
    i64 kind;
    i64 first_bin, n_bins;  // in the histogram
    i64 n_values;  // its bins without the one for missing values
};

// Divides, giving zero where the denominator is not positive.
__device__ double ratio(double numerator, double denominator) {
    return denominator > 0.0 ? numerator / denominator : 0.0;
}

__device__ bool any_lane(const i64* lanes, int n_lanes) {
    for (int lane = 0; lane < n_lanes; lane++) {
        if (lanes[lane] != 0) return true;
    }
    return false;
}

// One feature's histogram at one node: all its value bins, or only some, in ascending order.
struct Entries {
    const i64* sums;  // (count, lanes)
    int n_lanes, count;
    const int* bins = nullptr;  // (count,), or null if no bin is left out

    __device__ int bin(int entry) const { return bins ? bins[entry] : entry; }
    __device__ const i64* lanes(int entry) const { return sums + (i64)entry * n_lanes; }
    __device__ bool is_filled(int entry) const { return any_lane(lanes(entry), n_lanes); }
};

// The integer gradient and Hessian sums of a set of rows: those of some bins, with or without the
// missing values, or else a node's totals minus those.
struct Sums {
    const Rules* rules;
    const i64* bins;
    i64 stride = 1;  // between the lanes of `bins`
    const i64* plus = nullptr;
    const i64* taken_from = nullptr;

    __device__ Sums rest_of(const i64* totals) const { return {rules, bins, stride, plus, totals}; }

    __device__ i64 steps(int lane) const {
        i64 sum = bins[lane * stride] + (plus ? plus[lane] : 0);
        return taken_from ? taken_from[lane] - sum : sum;
    }

    __device__ double real(int lane) const { return (double)steps(lane) * rules->units()[lane]; }
    __device__ double gradient(int output) const { return real(output); }

    __device__ double hessian(int output) const {
        return real(rules->n_outputs() + lesser(output, rules->n_hessians() - 1));
    }

    // The mean Hessian.
    __device__ double weight() const {
        int n = rules->n_hessians();
        return ordered_sum(n, [&](int k) { return hessian(k); }) / n;
    }

    __device__ double curvature(int output) const { return hessian(output) + rules->reg_lambda; }

    // Twice the fall in loss if these rows became a leaf, with no bound on its steps.
    __device__ double plain_score() const {
        int n = rules->n_outputs();
        auto square = [&](int k) { return gradient(k) * gradient(k); };
        if (rules->n_hessians() == 1) return ratio(ordered_sum(n, square), curvature(0));
        return ordered_sum(n, [&](int k) { return ratio(square(k), curvature(k)); });
    }

    // One output's leaf value, clipped to bounds (2, outputs): the least and the greatest steps.
    __device__ double step(int output, const double* bounds) const {
        double alpha = rules->reg_alpha()[output], sum = gradient(output);
        double free = ratio(clip(sum, -alpha, alpha) - sum, curvature(output));
        return clip(free, bounds[output], bounds[rules->n_outputs() + output]);
    }

    // One output's part of the score within bounds.
    __device__ double term(int output, const double* bounds) const {
        double own = step(output, bounds), alpha = rules->reg_alpha()[output];
        return -(own * (2.0 * gradient(output) + curvature(output) * own) + 2.0 * alpha * fabs(own));
    }

    __device__ double score(const double* bounds) const {
        if (!bounds) return plain_score();
        return ordered_sum(rules->n_outputs(), [&](int k) { return term(k, bounds); });
    }
};

// The highest value seen, and of equal ones the lowest index. NaN never wins.
struct Best {
    double value;
    i64 index;

    __device__ void offer(double other, i64 at) {
        if (other > value || (other == value && at < index)) *this = {other, at};
    }
};

// Reduces the block's candidates to the best, and returns it to every thread. It is a barrier.
__device__ Best block_best(Best best) {
    __shared__ double values[WARP];
    __shared__ i64 indices[WARP];
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        double value = __shfl_xor_sync(WHOLE_WARP, best.value, distance);
        best.offer(value, __shfl_xor_sync(WHOLE_WARP, best.index, distance));
    }
    if (seat() == 0) {
        values[warp_number()] = best.value;
        indices[warp_number()] = best.index;
    }
    __syncthreads();
    for (int warp = 0; warp < warps_in_block(); warp++) best.offer(values[warp], indices[warp]);
    __syncthreads();
    return best;
}
