// A pass over a row-major matrix in which each thread keeps to one column, while neighbouring
// threads still read neighbouring cells. `Kernel.sweep` gives the grid.

struct Sweep {
    int width;  // the columns of one block
    int height;  // the rows that a block reads at once
    int column;
    bool active;  // false for the threads left over, whose range of rows is empty
    i64 first, stop, step;

    __device__ Sweep(i64 n_rows, int n_columns) {
        width = lesser(n_columns, SWEEP_THREADS);
        height = SWEEP_THREADS / width;
        column = blockIdx.y * width + threadIdx.x % width;
        active = (int)threadIdx.x < width * height && column < n_columns;
        first = (i64)blockIdx.x * height + threadIdx.x / width;
        stop = active ? n_rows : 0;
        step = (i64)gridDim.x * height;
    }

    // Calls use(row, load(row)) for each of this thread's rows. Several loads go before the first
    // use, since one at a time cannot fill the memory bus.
    template <class Load, class Use> __device__ void each_row(Load load, Use use) const {
        constexpr int AHEAD = 4;
        i64 row = first;
        for (; row + (AHEAD - 1) * step < stop; row += AHEAD * step) {
            decltype(load(row)) loaded[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) loaded[i] = load(row + i * step);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) use(row + i * step, loaded[i]);
        }
        for (; row < stop; row += step) use(row, load(row));
    }

    // Whether this thread holds its column's result after `fold`.
    __device__ bool leads() const { return active && (int)threadIdx.x < width; }

    // Combines the values of a block's threads by column. `shared` has a place for each thread.
    template <class Combine> __device__ i64 fold(i64 value, i64* shared, Combine combine) const {
        shared[threadIdx.x] = value;
        __syncthreads();
        for (int i = 1; leads() && i < height; i++) {
            value = combine(value, shared[threadIdx.x + i * width]);
        }
        __syncthreads();
        return value;
    }

    // Adds the values of a block's threads to `sum`, which is the same for threads of one column.
    __device__ void add(i64 value, i64* shared, i64* sum) const {
        value = fold(value, shared, [](i64 a, i64 b) { return a + b; });
        if (leads()) add_sum(sum, value);
    }
};
