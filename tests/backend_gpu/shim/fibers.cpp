// Runs a grid on one host thread: a block at a time, with a fiber for each of its threads.
// Blocks, and the threads between two barriers, go in a seeded random order.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

struct Dim {
    unsigned x, y;
};

Dim threadIdx, blockIdx, blockDim, gridDim;

#if defined(__x86_64__)
// Ten times as fast as swapcontext, which asks the operating system for the signal mask.
struct Context {
    void** stack;
};

extern "C" void switch_context(Context* from, Context* to);
asm(R"(
    .text
switch_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

static void make_context(Context* context, char* stack, size_t size, void (*start)()) {
    context->stack = (void**)(stack + size) - 8;
    context->stack[6] = (void*)start;
}
#else
#include <ucontext.h>
typedef ucontext_t Context;

static void switch_context(Context* from, Context* to) { swapcontext(from, to); }

static void make_context(Context* context, char* stack, size_t size, void (*start)()) {
    getcontext(context);
    context->uc_stack = {stack, 0, size};
    makecontext(context, start, 0);
}
#endif

namespace {
constexpr int MAX_THREADS = 1024, GARBAGE = 0xa5, GUARD_BYTES = 4096;
// An odd number of cache lines, so that the stacks do not all share one set of the cache.
constexpr size_t STACK_BYTES = 32 * 1024 + 64;

struct Barrier {
    unsigned size, turn;
    std::vector<unsigned> waiting;
};

Context scheduler, fibers[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
Barrier block, warps[MAX_THREADS / 32];
// Two sets, since a thread may start the next exchange before another has read this one.
unsigned long long exchanged[MAX_THREADS / 32][2][32];
std::vector<unsigned> ready;
unsigned n_finished;
void (*kernel)(void**);
void** kernel_arguments;
std::minstd_rand chance;

void run_thread() {
    kernel(kernel_arguments);
    n_finished++;
    switch_context(&fibers[threadIdx.x], &scheduler);
}

void wait_at(Barrier& barrier) {
    barrier.waiting.push_back(threadIdx.x);
    if (barrier.waiting.size() == barrier.size) {
        ready.insert(ready.end(), barrier.waiting.begin(), barrier.waiting.end());
        barrier.waiting.clear();
        barrier.turn++;
    }
    switch_context(&fibers[threadIdx.x], &scheduler);
}

// False if some threads wait at a barrier that others never reach.
bool run_block() {
    n_finished = 0;
    block = {blockDim.x, 0, {}};
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        if (thread % 32 == 0) warps[thread / 32].size = 32, warps[thread / 32].waiting.clear();
        make_context(&fibers[thread], stacks[thread], STACK_BYTES, run_thread);
        ready.push_back(thread);
    }
    while (!ready.empty()) {
        std::swap(ready[(unsigned long long)chance() * ready.size() >> 31], ready.back());
        threadIdx.x = ready.back();
        ready.pop_back();
        switch_context(&scheduler, &fibers[threadIdx.x]);
    }
    return n_finished == blockDim.x;
}
}

namespace shim {
char* dynamic_shared;

void block_barrier() { wait_at(block); }

const unsigned long long* warp_exchange(unsigned long long value) {
    Barrier& warp = warps[threadIdx.x / 32];
    unsigned long long* values = exchanged[threadIdx.x / 32][warp.turn % 2];
    values[threadIdx.x % 32] = value;
    wait_at(warp);
    return values;
}
}

// Returns null, or what went wrong.
extern "C" const char* run_grid(
    void (*entry)(void**), void** arguments, unsigned width, unsigned height, unsigned threads,
    unsigned shared_bytes, char* static_shared, unsigned static_bytes, unsigned seed
) {
    kernel = entry, kernel_arguments = arguments;
    gridDim = {width, height}, blockDim = {threads, 1};
    chance.seed(seed);
    std::vector<unsigned> blocks(width * height);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), chance);
    std::vector<char> memory(GUARD_BYTES + shared_bytes + GUARD_BYTES, GARBAGE);
    shim::dynamic_shared = memory.data() + GUARD_BYTES;

    for (unsigned number : blocks) {
        blockIdx = {number % width, number / width};
        std::memset(shim::dynamic_shared, GARBAGE, shared_bytes);
        std::memset(static_shared, GARBAGE, static_bytes);
        if (!run_block()) return "some threads wait at a barrier that others never reach";
    }
    std::memset(shim::dynamic_shared, GARBAGE, shared_bytes);
    bool untouched = memory == std::vector<char>(memory.size(), GARBAGE);
    return untouched ? nullptr : "a write went outside shared memory";
}
