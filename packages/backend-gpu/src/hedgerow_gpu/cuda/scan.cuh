// The search of one node, a feature at a time. All the block's threads call each function together.

// Where each part of a block's working memory starts, in words. `searches.py` gives their sizes.
struct Parts {
    i64 missing, prefixes, merged_sums, merged_bins, category_scratch, orders;
    i64 row_sums, row_bins, marks, marks_before;  // only for a search of rows
};

struct Workspace {
    i64* words;
    const Parts* parts;
};

// Entries in the order in which they join the left child.
struct Run {
    int length;
    const int* first = nullptr;  // null for all the entries in their own order
    int step = 1;

    __device__ int entry(int position) const { return first ? first[position * step] : position; }
};

// One thread sums a run up to this long sooner than a warp scans it.
constexpr int SHORT_RUN = 12;

struct Search {
    const Rules* rules;
    const i64* totals;
    const double* bounds;  // (2, outputs), or null
    double node_score;
    Workspace space;
    i64* record;  // the best split so far, if `best_gain` is positive
    int n_lanes, n_category_words;
    double best_gain = 0.0;

    // Of the feature that is being searched.
    const Feature* feature = nullptr;
    Entries entries{};
    const int* signs = nullptr;  // (outputs,), or null
    bool any_missing = false;

    __device__ i64* missing() const { return space.words + space.parts->missing; }  // (lanes,)
    // (lanes, entries)
    __device__ i64* prefixes() const { return space.words + space.parts->prefixes; }

    // Sums the entries of a run up to each position. A warp or a thread takes a lane.
    __device__ void accumulate(Run run) const {
        i64* sums = prefixes();
        if (run.length <= SHORT_RUN) {
            for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
                i64 sum = 0;
                for (int at = 0; at < run.length; at++) {
                    sum += entries.lanes(run.entry(at))[lane];
                    sums[(i64)lane * entries.count + at] = sum;
                }
            }
        } else {
            for (int lane = warp_number(); lane < n_lanes; lane += warps_in_block()) {
                i64 carried = 0;
                for (int at = seat(); at - seat() < run.length; at += WARP) {
                    i64 own = at < run.length ? entries.lanes(run.entry(at))[lane] : 0;
                    i64 sum = carried + warp_prefix(own);
                    if (at < run.length) sums[(i64)lane * entries.count + at] = sum;
                    carried = __shfl_sync(WHOLE_WARP, sum, WARP - 1);
                }
            }
        }
        __syncthreads();
    }

    // Finds the missing values' sums: the totals minus all value bins. Call it after `accumulate`.
    __device__ void find_missing() {
        bool found = false;
        for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
            i64 rest = totals[lane] - prefixes()[((i64)lane + 1) * entries.count - 1];
            missing()[lane] = rest;
            found |= rest != 0;
        }
        any_missing = __syncthreads_or(found);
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
        int n = rules->n_outputs();
        return ordered_sum(n, of_left) + ordered_sum(n, of_right);
    }

    // The gain of a split with these left sums, less a cost, or zero if it is not valid.
    __device__ double gain_of(Sums left, double cost) const {
        Sums right = left.rest_of(totals);
        double lighter = lesser(left.weight(), right.weight());
        if (!(lighter > 0.0 && lighter >= rules->min_child_weight)) return 0.0;
        if (rules->min_child_rows) {
            i64 fewer_rows = lesser(left.steps(n_lanes - 1), right.steps(n_lanes - 1));
            if (fewer_rows < rules->min_child_rows) return 0.0;
        }
        double children = children_score(left, right);
        double gain = (children - node_score) - cost;
        return gain > rules->min_gain && gain > fabs(children) * RELATIVE_GAIN_FLOOR ? gain : 0.0;
    }

    // Tries each position of a run, with missing values right and then left. `cost` is for each
    // category that goes left.
    __device__ void improve(Run run, double cost) {
        auto left_of = [&](int position, bool missing_left) {
            const i64* plus = missing_left ? missing() : nullptr;
            if (feature->kind == ONE_HOT) return Sums{rules, entries.lanes(position), 1, plus};
            return Sums{rules, prefixes() + position, entries.count, plus};
        };
        Best best{0.0, 0};
        for (int at = threadIdx.x; at < run.length; at += blockDim.x) {
            if (!entries.is_filled(run.entry(at))) continue;
#pragma unroll 1
            for (int side = 0; side <= any_missing; side++) {
                best.offer(gain_of(left_of(at, side), (at + 1) * cost), 2 * at + side);
            }
        }
        if (!__syncthreads_or(best.value > best_gain)) return;
        best = block_best(best);
        best_gain = best.value;
        int position = (int)(best.index / 2);
        write_sums(left_of(position, best.index % 2), position);
        write_categories(run, position);
        __syncthreads();
    }

    __device__ void write_sums(Sums left, int position) const {
        for (int lane = threadIdx.x; lane < n_lanes; lane += blockDim.x) {
            record[RECORD_LEFT_SUMS + lane] = left.steps(lane);
        }
        if (threadIdx.x > 0) return;
        record[RECORD_GAIN] = __double_as_longlong(best_gain);
        record[RECORD_FEATURE] = feature->number;
        record[RECORD_BIN] = feature->kind == NUMERIC ? last_left_bin(position) : 0;
        // With none to learn from, missing values follow the heavier child.
        record[RECORD_MISSING_LEFT] =
            any_missing ? left.plus != nullptr : left.weight() > left.rest_of(totals).weight();
    }

    // The children halve the empty bins between them.
    __device__ i64 last_left_bin(int position) const {
        int next = position + 1;
        while (next < entries.count && !entries.is_filled(next)) next++;
        if (next == entries.count) return feature->n_values - 1;
        return (entries.bin(position) + entries.bin(next) - 1) / 2;
    }

    __device__ void write_categories(Run run, int position) const {
        u64* categories = (u64*)record + RECORD_LEFT_SUMS + n_lanes;
        for (int at = threadIdx.x; at < n_category_words; at += blockDim.x) categories[at] = 0;
        if (feature->kind == NUMERIC) return;
        __syncthreads();
        int first = feature->kind == ONE_HOT ? position : 0;
        for (int at = first + threadIdx.x; at <= position; at += blockDim.x) {
            set_bit(categories, entries.bin(run.entry(at)));
        }
    }

    // Tries every split of a feature. Only a higher gain replaces the best so far.
    __device__ void try_feature(const Feature* own, Entries own_entries, const int* own_signs) {
        feature = own, entries = own_entries, signs = own_signs;
        if (entries.count == 0) return;
        Run run{entries.count};
        accumulate(run);
        find_missing();

        bool is_ordered = !PLAIN && feature->kind == ORDERED;
        int* orders = (int*)(space.words + space.parts->orders);
        int n_listed = 0, n_runs = !is_ordered ? 1 : rules->n_outputs() == 1 ? 2 : 4;
        double cost = 0.0;
        if (is_ordered) {
            double* scratch = (double*)(space.words + space.parts->category_scratch);
            int n_values = (int)feature->n_values;
            n_listed = order_categories(rules, totals, entries, n_values, scratch, orders);
            cost = rules->category_cost * rules->caution(n_values);
        }
        // Runs 0 and 1 go up and down the first order of categories, and runs 2 and 3 the second.
#pragma unroll 1
        for (int number = 0; number < n_runs; number++) {
            if (is_ordered) {
                const int* order = orders + number / 2 * entries.count;
                int length = (int)lesser((i64)n_listed, rules->max_cat_threshold);
                run = number % 2 ? Run{length, order + n_listed - 1, -1} : Run{length, order, 1};
                accumulate(run);
            }
            improve(run, cost);
        }
    }
};
