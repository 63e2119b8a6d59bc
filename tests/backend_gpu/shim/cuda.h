// Just enough of CUDA C++ to run the kernels' own source on the host. It follows `runtime.h`.

#define UNWATCHED __attribute__((no_sanitize("thread")))

namespace shim {
template <class T> UNWATCHED T from_seat(unsigned mask, T value, unsigned seat) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy(&value, warp_exchange(mask, seat, bits) + seat, sizeof value);
    return value;
}

// Calls a kernel as the driver does: each argument is given by its address.
template <class... Types> struct Call {
    UNWATCHED Call(void (*kernel)(Types...), Types... values) { kernel(values...); }
};

template <class... Types> UNWATCHED void call_at(void (*kernel)(Types...), void** arguments) {
    Call<Types...>{kernel, *(Types*)*arguments++...};
}

// A fiber gives way only at a barrier or an exchange, so a plain update is atomic.
template <class T> UNWATCHED T old_value(T* place) {
#ifdef __SANITIZE_THREAD__
    note_atomic(place, sizeof(T));
#endif
    return *place;
}
}

#define __global__
#define __device__
#define __noinline__
#define __launch_bounds__(...)
// One block runs at a time. The section lets each start with garbage here, as on a device.
#define __shared__ static __attribute__((section("shared")))

#define __syncthreads() (void)shim::block_barrier(__LINE__, false)
#define __syncthreads_or(flag) shim::block_barrier(__LINE__, flag)

template <class T> UNWATCHED T __shfl_sync(unsigned mask, T value, int seat) {
    return shim::from_seat(mask, value, seat);
}

template <class T> UNWATCHED T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
    unsigned seat = threadIdx.x % 32;
    return shim::from_seat(mask, value, seat < distance ? seat : seat - distance);
}

template <class T> UNWATCHED T __shfl_xor_sync(unsigned mask, T value, unsigned flips) {
    return shim::from_seat(mask, value, threadIdx.x % 32 ^ flips);
}

UNWATCHED inline unsigned __ballot_sync(unsigned mask, bool vote) {
    const unsigned long long* votes = shim::warp_exchange(mask, threadIdx.x % 32, vote);
    return (unsigned)votes[32] & mask;
}

template <class T> UNWATCHED T atomicAdd(T* place, T value) {
    T old = shim::old_value(place);
    return *place = old + value, old;
}

template <class T> UNWATCHED T atomicOr(T* place, T value) {
    T old = shim::old_value(place);
    return *place = old | value, old;
}

template <class T> UNWATCHED T atomicMax(T* place, T value) {
    T old = shim::old_value(place);
    return *place = old > value ? old : value, old;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

inline long long __double_as_longlong(double value) {
    long long bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

extern "C" {
double fabs(double), rint(double), sqrt(double), ldexp(double, int), frexp(double, int*);
}
