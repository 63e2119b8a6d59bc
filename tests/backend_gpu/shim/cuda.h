// Just enough of CUDA C++ to run the kernels' own source on the host. `fibers.cpp` has the rest.

struct Dim {
    unsigned x, y;
};

extern Dim threadIdx, blockIdx, blockDim, gridDim;

namespace shim {
extern char* dynamic_shared;
void block_barrier();
// Waits for the whole warp, and returns what each of its threads passed.
const unsigned long long* warp_exchange(unsigned long long value);

template <class T> T from_seat(T value, unsigned seat) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy(&value, warp_exchange(bits) + seat, sizeof value);
    return value;
}

// Calls a kernel as the driver does: each argument is given by its address.
template <class... Types>
void call_at(void (*kernel)(Types...), void** arguments) {
    void** next = arguments;
    struct InOrder {
        InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); }
    } call{kernel, *(Types*)*next++...};
}
}

#define __global__
#define __device__
#define __launch_bounds__(threads)
// One block runs at a time. The section lets each start with garbage here, as on a device.
#define __shared__ static __attribute__((section("shared")))

inline void __syncthreads() { shim::block_barrier(); }

template <class T> T __shfl_sync(unsigned, T value, int seat) {
    return shim::from_seat(value, seat);
}

template <class T> T __shfl_up_sync(unsigned, T value, unsigned distance) {
    unsigned seat = threadIdx.x % 32;
    return shim::from_seat(value, seat < distance ? seat : seat - distance);
}

template <class T> T __shfl_xor_sync(unsigned, T value, unsigned flips) {
    return shim::from_seat(value, threadIdx.x % 32 ^ flips);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned long long* votes = shim::warp_exchange(vote);
    unsigned ballot = 0;
    for (int seat = 0; seat < 32; seat++) ballot |= (unsigned)votes[seat] << seat;
    return ballot;
}

// A fiber gives way only at a barrier or an exchange, so plain updates are atomic.
template <class T> T replace(T* place, T value) {
    T old = *place;
    *place = value;
    return old;
}

template <class T> T atomicAdd(T* place, T value) { return replace<T>(place, *place + value); }
template <class T> T atomicOr(T* place, T value) { return replace<T>(place, *place | value); }
template <class T> T atomicMax(T* place, T value) {
    return replace<T>(place, *place > value ? *place : value);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline long long __double_as_longlong(double value) {
    long long bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

extern "C" {
double fabs(double), rint(double), sqrt(double), ldexp(double, int), frexp(double, int*);
}
