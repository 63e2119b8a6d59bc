// The orders in which a node's categories are tried: along the principal direction of their
// updates and, with several outputs, along the node's own update.
#include "common.cuh"
#include "scores.cuh"

// Lists the categories that take part, with their weights, and returns how many they are.
__device__ int list_categories(
    const Rules* rules, const i64* histogram, int n_values, int* categories, double* weights
) {
    __shared__ int n_listed;
    if (warp_number() == 0) {
        int count = 0;
        for (int category = seat(); category - seat() < n_values; category += WARP) {
            const i64* lanes = histogram + category * rules->n_lanes;
            bool listed = category < n_values && any_lane(lanes, (int)rules->n_lanes);
            double weight = listed ? Sums{rules, lanes}.weight() : 0.0;
            if (weight < rules->min_cat_weight * rules->late_caution(n_values)) listed = false;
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

// Sorts categories. A block takes a node and a feature, one of the positions ordered (n_ordered,).
//
// pool (slots, slot_size) holds histograms, (bins, lanes); nodes (nodes, 1 + lanes) are a slot and
// totals; allowed (nodes, features) may be null; scratch is (nodes, n_places, outputs + 2).
// orders (nodes, 2, n_places) receives, at each feature's places, a count and that many categories.
KERNEL order_categories(
    const Rules* rules, const i64* pool, i64 slot_size, const i64* nodes, const Feature* features,
    int n_features, const bool* allowed, const int* ordered, int n_ordered, i64 n_places,
    double* scratch, int* orders
) {
    i64 node = blockIdx.x / n_ordered, position = ordered[blockIdx.x % n_ordered];
    if (allowed && !allowed[node * n_features + position]) return;
    Feature feature = features[position];
    int n_outputs = (int)rules->n_outputs, n_values = (int)feature.n_values;
    const i64* record = nodes + node * (1 + rules->n_lanes);
    const i64* histogram = pool + record[0] * slot_size + feature.first_bin * rules->n_lanes;
    Sums totals{rules, record + 1};

    int* principal = orders + 2 * node * n_places + feature.first_place + 1;
    int* parental = principal + n_places;
    double* weights = scratch + (node * n_places + feature.first_place) * (n_outputs + 2);
    double *keys = weights + n_values, *direction = keys + n_values;
    int n = list_categories(rules, histogram, n_values, principal, weights);
    if (threadIdx.x == 0) principal[-1] = parental[-1] = n;
    if (n == 0) return;

    auto update = [&](int k) { return ratio(totals.gradient(k), totals.hessian(k)); };
    auto stretch = [&](int k) { return sqrt(totals.hessian(k)); };
    double smoothing = rules->cat_smooth * rules->late_caution(n_values);
    Departures departures{direction + n_outputs, n_outputs, n};
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        parental[i] = principal[i];
        Sums own{rules, histogram + principal[i] * rules->n_lanes};
        for (int k = 0; k < n_outputs; k++) {
            double excess = own.gradient(k) - own.hessian(k) * update(k);
            departures.at(i, k) = ratio(excess, own.hessian(k) + smoothing) * stretch(k);
        }
    }
    find_principal_direction(departures, weights, keys, direction);
    sort_along(departures, direction, keys, principal);
    if (n_outputs == 1) return;

    for (int k = threadIdx.x; k < n_outputs; k += blockDim.x) direction[k] = update(k) * stretch(k);
    __syncthreads();
    sort_along(departures, direction, keys, parental);
}
