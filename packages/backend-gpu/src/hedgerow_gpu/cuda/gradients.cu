// The built-in objectives, each in one pass. They must give the bytes of the core's own.
//
// labels, margins (rows, outputs); weights (rows, n_weights), or null with n_weights 0;
// lanes (rows, outputs + n_hessians) receives the weighted gradients and then the Hessians;
// settings (2, outputs) are the `loss_settings` of a loss whose rule is in `formulas.py`.
#include "common.cuh"
#include "exponential.cuh"
#include "sweep.cuh"

constexpr double MIN_HESSIAN = 1e-16;

struct Derivatives {
    double gradient, hessian;
};

struct Lanes {
    const float* weights;
    int n_weights, n_outputs, n_hessians;
    float* lanes;

    __device__ void store(i64 row, int output, Derivatives d) const {
        double weight = 1.0;
        if (weights) weight = widen(weights[row * n_weights + lesser(output, n_weights - 1)]);
        float* own = lanes + row * (n_outputs + n_hessians);
        own[output] = narrow(d.gradient * weight);
        if (output < n_hessians) own[n_outputs + output] = narrow(d.hessian * weight);
    }
};

// Writes the gradients of an elementwise loss, given as derive(label, margin, output).
template <class Derive>
__device__ void each_cell(
    const float* labels, const float* margins, i64 n_rows, Lanes lanes, Derive derive
) {
    Sweep sweep(n_rows, lanes.n_outputs);
    sweep.each_row(
        [&](i64 row) {
            i64 cell = row * lanes.n_outputs + sweep.column;
            return derive(widen(labels[cell]), widen(margins[cell]), sweep.column);
        },
        [&](i64 row, Derivatives d) { lanes.store(row, sweep.column, d); });
}

KERNEL squared_error(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes
) {
    each_cell(labels, margins, n_rows, {weights, n_weights, n_outputs, n_hessians, lanes},
        [](double label, double margin, int) { return Derivatives{margin - label, 1.0}; });
}

KERNEL logistic(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes
) {
    each_cell(labels, margins, n_rows, {weights, n_weights, n_outputs, n_hessians, lanes},
        [](double label, double margin, int) {
            double chance = 1.0 / (1.0 + exact_exp(-margin));
            return Derivatives{chance - label, greater(chance * (1.0 - chance), MIN_HESSIAN)};
        });
}

// `formulas.tweedie_terms`, which also gives the Poisson and gamma losses.
KERNEL tweedie(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes, const double* settings
) {
    each_cell(labels, margins, n_rows, {weights, n_weights, n_outputs, n_hessians, lanes},
        [=](double label, double margin, int output) {
            double falling = settings[output], rising = settings[n_outputs + output];
            double pull = label * exact_exp(margin * falling), push = exact_exp(margin * rising);
            return Derivatives{push - pull, push * rising - pull * falling};
        });
}

// `formulas.huber_terms`.
KERNEL huber(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes, const double* settings
) {
    each_cell(labels, margins, n_rows, {weights, n_weights, n_outputs, n_hessians, lanes},
        [=](double label, double margin, int output) {
            double slope = settings[output], factor = settings[n_outputs + output];
            double error = margin - label, ratio = error / slope;
            double hessian = factor / sqrt(1.0 + ratio * ratio);
            return Derivatives{error * hessian, hessian};
        });
}

// `formulas.pinball_terms`, for the absolute error and for quantiles.
KERNEL pinball(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes, const double* settings
) {
    each_cell(labels, margins, n_rows, {weights, n_weights, n_outputs, n_hessians, lanes},
        [=](double label, double margin, int output) {
            double above = settings[output], below = settings[n_outputs + output];
            return Derivatives{margin > label ? above : margin < label ? below : 0.0, 1.0};
        });
}

// Softmax gradients and Hessians. A thread takes a whole row.
KERNEL softmax(
    const float* labels, const float* margins, const float* weights, i64 n_rows, int n_outputs,
    int n_weights, int n_hessians, float* lanes
) {
    Lanes result{weights, n_weights, n_outputs, n_hessians, lanes};
    for (i64 row = grid_thread(); row < n_rows; row += grid_size()) {
        const float* own = margins + row * n_outputs;
        double highest = widen(own[0]);
        for (int k = 1; k < n_outputs; k++) highest = greater(highest, widen(own[k]));
        auto power = [&](int k) { return exact_exp(widen(own[k]) - highest); };
        double total = ordered_sum(n_outputs, power);
        for (int k = 0; k < n_outputs; k++) {
            double chance = power(k) / total;
            double hessian = greater(2.0 * (chance * (1.0 - chance)), MIN_HESSIAN);
            result.store(row, k, {chance - widen(labels[row * n_outputs + k]), hessian});
        }
    }
}
