// The orders in which a node's categories are tried: along the principal direction of their
// updates and, with several outputs, along the node's own update.

// Lists the entries that take part, with their weights, and returns how many they are.
__device__ int list_categories(
    const Rules* rules, Entries entries, double least_weight, int* categories, double* weights
) {
    __shared__ int n_listed;
    if (warp_number() == 0) {
        int count = 0;
        for (int category = seat(); category - seat() < entries.count; category += WARP) {
            bool listed = category < entries.count && entries.is_filled(category);
            double weight = listed ? Sums{rules, entries.lanes(category)}.weight() : 0.0;
            if (weight < least_weight) listed = false;
            u32 ballot = __ballot_sync(WHOLE_WARP, listed);
            if (listed) {
                categories[count + votes_before(ballot)] = category;
                weights[count + votes_before(ballot)] = weight;
            }
            count += __popc(ballot);
        }
        if (seat() == 0) n_listed = count;
    }
    __syncthreads();
    return n_listed;
}

// How each category's update departs from the node's, in the metric of the gain.
struct Departures {
    double* values;  // (outputs, categories)
    int n_outputs, n_categories;

    __device__ double& at(int category, int output) const {
        return values[(i64)output * n_categories + category];
    }

    __device__ double along(int category, const double* direction) const {
        return ordered_sum(n_outputs, [&](int k) { return at(category, k) * direction[k]; });
    }
};

// Scales a direction so that its largest magnitude is one. Each thread has written the outputs
// that it now scales, so no barrier is needed before this.
__device__ void scale_to_one(double* direction, int n_outputs) {
    Best largest{0.0, 0};
    for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) largest.offer(fabs(direction[k]), k);
    double size = block_best(largest).value;
    for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) {
        direction[k] = ratio(direction[k], size);
    }
    __syncthreads();
}

// Power iteration from the category that stands out most. pulls (categories,) is scratch.
__device__ void find_principal_direction(
    Departures departures, const double* weights, double* pulls, double* direction
) {
    int n = departures.n_categories, n_outputs = departures.n_outputs;
    Best start{0.0, 0};
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        auto square = [&](int k) { return departures.at(i, k) * departures.at(i, k); };
        start.offer(weights[i] * ordered_sum(n_outputs, square), i);
    }
    int first = (int)block_best(start).index;
    for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) {
        direction[k] = departures.at(first, k);
    }
    scale_to_one(direction, n_outputs);

    for (int iteration = 0; iteration < POWER_ITERATIONS; iteration++) {
        for (int i = threadIdx.x; i < n; i += blockDim.x) {
            pulls[i] = weights[i] * departures.along(i, direction);
        }
        __syncthreads();
        for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) {
            direction[k] = ordered_sum(n, [&](int i) { return departures.at(i, k) * pulls[i]; });
        }
        scale_to_one(direction, n_outputs);
    }
}

// Sorts by key and then by category. This bitonic network always moves the larger to the higher
// place, so any length will do: places past the end behave as if they held infinity.
__device__ void sort_by_key(double* keys, int* categories, int n) {
    for (int size = 2; size / 2 < n; size *= 2) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            for (int low = threadIdx.x; low < n; low += blockDim.x) {
                int high = low ^ (distance == size / 2 ? size - 1 : distance);
                if (high < low || high >= n) continue;
                double key = keys[low];
                int category = categories[low];
                if (key > keys[high] || (key == keys[high] && category > categories[high])) {
                    keys[low] = keys[high];
                    keys[high] = key;
                    categories[low] = categories[high];
                    categories[high] = category;
                }
            }
            __syncthreads();
        }
    }
}

__device__ void sort_along(
    Departures departures, const double* direction, double* keys, int* order
) {
    for (int i = threadIdx.x; i < departures.n_categories; i += blockDim.x) {
        keys[i] = departures.along(i, direction);
    }
    __syncthreads();
    sort_by_key(keys, order, departures.n_categories);
}

// Sorts the entries of a feature that has `n_values` categories, and returns how many take part.
// orders (2, entries) receives them; scratch is (entries + 1, outputs + 2). It ends at a barrier.
__device__ __noinline__ int order_categories(
    const Rules* rules, const i64* node_totals, Entries entries, int n_values, double* scratch,
    int* orders
) {
    int n_outputs = rules->n_outputs();
    Sums totals{rules, node_totals};
    int *principal = orders, *parental = orders + entries.count;
    double *weights = scratch, *keys = weights + entries.count, *direction = keys + entries.count;
    double share = rules->smoothing_share(n_values);
    int n = list_categories(rules, entries, rules->min_cat_weight * share, principal, weights);
    if (n == 0) return 0;

    auto update = [&](int k) { return ratio(totals.gradient(k), totals.hessian(k)); };
    auto stretch = [&](int k) { return sqrt(totals.hessian(k)); };
    double smoothing = rules->cat_smooth * share;
    Departures departures{direction + n_outputs, n_outputs, n};
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        parental[i] = principal[i];
        Sums own{rules, entries.lanes(principal[i])};
        for (int k = 0; k < n_outputs; k++) {
            double excess = own.gradient(k) - own.hessian(k) * update(k);
            departures.at(i, k) = ratio(excess, own.hessian(k) + smoothing) * stretch(k);
        }
    }
    find_principal_direction(departures, weights, keys, direction);
    sort_along(departures, direction, keys, principal);
    if (n_outputs == 1) return n;

    for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) direction[k] = update(k) * stretch(k);
    __syncthreads();
    sort_along(departures, direction, keys, parental);
    return n;
}
