// The best split of each feature of each node, and then the best of those.
//
// nodes (nodes, 1 + lanes) are a slot and totals; orders are those of `categories.cu`.
// findings (nodes, features) are each a `Finding` and two sets of lanes.
#include "common.cuh"
#include "scores.cuh"

struct Finding {
    double gain;  // zero for no split
    i64 run, position, missing_left, last_left_bin;

    __device__ i64* left_sums() { return (i64*)(this + 1); }
};

__device__ Finding* finding_at(i64* findings, i64 index, i64 n_lanes) {
    return (Finding*)(findings + index * (sizeof(Finding) / sizeof(i64) + 2 * n_lanes));
}

// Bins in the order in which they join the left child.
struct Run {
    int length;
    const int* first = nullptr;  // null for all the value bins in their own order
    int step = 1;

    __device__ int bin(int position) const { return first ? first[position * step] : position; }
};

// Runs 0 and 1 go up and down the first order of categories, and runs 2 and 3 the second.
__device__ Run run_of_categories(
    const Rules* rules, const int* node_orders, i64 n_places, const Feature& feature, int number
) {
    const int* order = node_orders + number / 2 * n_places + feature.first_place;
    int count = order[0], length = (int)lesser((i64)count, rules->max_cat_threshold);
    return number % 2 ? Run{length, order + count, -1} : Run{length, order + 1, 1};
}

// The split search of one feature at one node. All the block's threads call each method together.
struct Search {
    const Rules* rules;
    const i64 *totals, *histogram;
    int n_lanes, n_values;
    i64* prefixes;  // (lanes, n_values)
    i64* missing;  // (lanes,)
    Finding* finding;
    const double* bounds;  // (2, outputs), or null
    const int* signs;  // (outputs,), or null
    double cost;  // for each category that goes left
    double node_score;
    bool any_missing = false;
    double best_gain = 0.0;

    // Sums the bins of a run up to each position. A warp takes a lane.
    __device__ void accumulate(Run run) {
        for (int lane = warp_number(); lane < n_lanes; lane += warps_in_block()) {
            i64 carried = 0;
            for (int at = seat(); at - seat() < run.length; at += WARP) {
                i64 own = at < run.length ? histogram[(i64)run.bin(at) * n_lanes + lane] : 0;
                i64 sum = carried + warp_prefix(own);
                if (at < run.length) prefixes[(i64)lane * n_values + at] = sum;
                carried = __shfl_sync(WHOLE_WARP, sum, WARP - 1);
            }
        }
        __syncthreads();
    }

    // Finds the missing values' sums: the totals minus all value bins. Call it after `accumulate`.
    __device__ void find_missing() {
        for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
            missing[lane] = totals[lane] - prefixes[(i64)lane * n_values + n_values - 1];
        }
        __syncthreads();
        any_missing = any_lane(missing, n_lanes);
    }

    // The sum of both children's scores. An output that would break its monotone sign is not
    // split.
    __device__ double children_score(Sums left, Sums right) const {
        if (!signs) return left.score(bounds) + right.score(bounds);
        auto broken = [&](int k) {
            return (right.step(k, bounds) - left.step(k, bounds)) * signs[k] < 0.0;
        };
        auto of_left = [&](int k) { return (broken(k) ? Sums{rules, totals} : left).term(k, bounds); };
        auto of_right = [&](int k) { return broken(k) ? 0.0 : right.term(k, bounds); };
        int n = (int)rules->n_outputs;
        return ordered_sum(n, of_left) + ordered_sum(n, of_right);
    }

    // The gain of a split with these left sums, or zero if it is not valid.
    __device__ double gain_of(Sums left, int position) const {
        Sums right = left.rest_of(totals);
        double lighter = lesser(left.weight(), right.weight());
        if (!(lighter > 0.0 && lighter >= rules->min_child_weight)) return 0.0;
        i64 fewer_rows = lesser(left.steps(n_lanes - 1), right.steps(n_lanes - 1));
        if (rules->min_child_rows && fewer_rows < rules->min_child_rows) return 0.0;
        double children = children_score(left, right);
        double gain = (children - node_score) - (position + 1) * cost;
        return gain > rules->min_gain && gain > fabs(children) * RELATIVE_GAIN_FLOOR ? gain : 0.0;
    }

    // Tries each position of a run, with missing values right and then left.
    __device__ void improve(Run run, int number, bool one_hot) {
        auto left_of = [&](i64 position, bool missing_left) {
            const i64* plus = missing_left ? missing : nullptr;
            if (one_hot) return Sums{rules, histogram + position * n_lanes, 1, plus};
            return Sums{rules, prefixes + position, n_values, plus};
        };
        Best best{0.0, 0};
        for (int at = threadIdx.x; at < run.length; at += blockDim.x) {
            if (!any_lane(histogram + (i64)run.bin(at) * n_lanes, n_lanes)) continue;
#pragma unroll 1
            for (int side = 0; side <= any_missing; side++) {
                best.offer(gain_of(left_of(at, side), at), 2 * at + side);
            }
        }
        best = block_best(best);
        if (best.value > best_gain) {
            best_gain = best.value;
            record(left_of(best.index / 2, best.index % 2), number, best.index / 2);
        }
        __syncthreads();
    }

    __device__ void record(Sums left, int run, i64 position) {
        for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
            finding->left_sums()[lane] = left.steps(lane);
        }
        if (threadIdx.x > 0) return;
        // With none to learn from, missing values follow the heavier child.
        bool missing_left =
            any_missing ? left.plus != nullptr : left.weight() > left.rest_of(totals).weight();
        i64 next = position + 1;
        while (next < n_values && !any_lane(histogram + next * n_lanes, n_lanes)) next++;
        i64 last_left_bin = next < n_values ? (position + next - 1) / 2 : n_values - 1;
        *finding = {best_gain, run, position, missing_left, last_left_bin};
    }
};

// Finds the best split of each feature at each node, and writes it to findings.
// A block takes a node and a feature. pool (slots, slot_size) holds histograms, (n_bins, lanes);
// allowed (nodes, features), bounds (nodes, 2, outputs) and signs (features, outputs) may be null;
// scratch is (nodes, n_bins, lanes).
KERNEL search_features(
    const Rules* rules, const i64* pool, i64 slot_size, const i64* nodes, const Feature* features,
    int n_features, const bool* allowed, const int* orders, i64 n_places, i64 n_bins, i64* scratch,
    i64* findings, const double* bounds, const int* signs
) {
    i64 node = blockIdx.x / n_features, n_lanes = rules->n_lanes;
    Finding* finding = finding_at(findings, blockIdx.x, n_lanes);
    if (threadIdx.x == 0) finding->gain = 0.0;
    if (allowed && !allowed[blockIdx.x]) return;
    Feature feature = features[blockIdx.x % n_features];
    const i64* record = nodes + node * (1 + n_lanes);
    if (bounds) bounds += node * 2 * rules->n_outputs;
    if (signs) signs += blockIdx.x % n_features * rules->n_outputs;
    double share = feature.kind == ORDERED ? rules->caution((double)feature.n_values) : 0.0;
    Search search{
        rules, record + 1, pool + record[0] * slot_size + feature.first_bin * n_lanes,
        (int)n_lanes, (int)feature.n_values,
        scratch + (node * n_bins + feature.first_bin) * n_lanes, finding->left_sums() + n_lanes,
        finding, bounds, signs, rules->category_cost * share,
        Sums{rules, record + 1}.score(bounds)};

    Run run{search.n_values};
    search.accumulate(run);
    search.find_missing();
    int n_runs = feature.kind != ORDERED ? 1 : rules->n_outputs == 1 ? 2 : 4;
    for (int number = 0; number < n_runs; number++) {
        if (feature.kind == ORDERED) {
            run = run_of_categories(rules, orders + 2 * node * n_places, n_places, feature, number);
            search.accumulate(run);
        }
        search.improve(run, number, feature.kind == ONE_HOT);
    }
}

// Writes each node's best finding to records (nodes, record_size), those of `SplitCandidates`,
// which start at zero. A block takes a node.
KERNEL choose_splits(
    const Rules* rules, const Feature* features, int n_features, const int* orders, i64 n_places,
    i64* findings, int record_size, i64* records
) {
    i64 node = blockIdx.x, n_lanes = rules->n_lanes;
    Best best{0.0, 0};
    for (int at = threadIdx.x; at < n_features; at += blockDim.x) {
        best.offer(finding_at(findings, node * n_features + at, n_lanes)->gain, at);
    }
    best = block_best(best);
    if (best.value == 0.0) return;

    Feature feature = features[best.index];
    Finding* finding = finding_at(findings, node * n_features + best.index, n_lanes);
    i64* record = records + node * record_size;
    u64* categories = (u64*)record + RECORD_LEFT_SUMS + n_lanes;
    if (threadIdx.x == 0) {
        record[RECORD_GAIN] = __double_as_longlong(finding->gain);
        record[RECORD_FEATURE] = feature.number;
        record[RECORD_MISSING_LEFT] = finding->missing_left;
        if (feature.kind == NUMERIC) record[RECORD_BIN] = finding->last_left_bin;
        if (feature.kind == ONE_HOT) set_bit(categories, finding->position);
    }
    for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
        record[RECORD_LEFT_SUMS + lane] = finding->left_sums()[lane];
    }
    if (feature.kind != ORDERED) return;
    const int* node_orders = orders + 2 * node * n_places;
    Run run = run_of_categories(rules, node_orders, n_places, feature, (int)finding->run);
    for (int at = threadIdx.x; at <= finding->position; at += blockDim.x) {
        set_bit(categories, run.bin(at));
    }
}
