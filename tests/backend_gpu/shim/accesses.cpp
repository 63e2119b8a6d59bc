// Watches each load and store of a checked kernel, for races, bounds and unwritten memory.
//
// The kernel is compiled with -fsanitize=thread, which makes it call the hooks at the end of this
// file. The sanitizer's own library is not linked: it knows nothing of fibers or of blocks.
//
// Two accesses to one place race unless both are reads, both are atomic, one thread makes both, or
// a barrier of their block lies between. That holds in whatever order the threads happen to run.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace {
enum Kind { READ, ATOMIC, WRITE };
constexpr unsigned SEVERAL = ~0u, PAGE_BYTES = 1024, MOST_PAGES = 4096;

// The accesses of one kind to one place. Time advances with each block and each barrier.
struct History {
    unsigned first_time, last_time;
    unsigned thread;  // at the last time
};

// The place is the first byte of a narrow value, or of each four bytes of a wider one.
struct Page {
    History places[PAGE_BYTES][3];
};

std::unordered_map<uintptr_t, std::unique_ptr<Page>> pages;
struct {
    uintptr_t number;
    Page* page;
} recent_pages[256];
unsigned now, block_time, launch_time;
shim::Launch* current;

History* histories_at(uintptr_t address) {
    uintptr_t number = address / PAGE_BYTES;
    auto& recent = recent_pages[number % 256];
    if (recent.number != number) {
        auto& page = pages[number];
        if (!page) page = std::make_unique<Page>();
        recent = {number, page.get()};
    }
    return recent.page->places[address % PAGE_BYTES];
}

void visit(History* histories, Kind kind, bool is_shared, void* code) {
    // Each block has shared memory of its own.
    unsigned since = is_shared ? block_time : launch_time;
    for (Kind other : {READ, ATOMIC, WRITE}) {
        const History& past = histories[other];
        if (past.first_time < since || (other == kind && kind != WRITE)) continue;
        if (past.first_time < block_time || (past.last_time == now && past.thread != threadIdx.x)) {
            shim::fail(is_shared ? "threads race on shared memory" : "threads race on an array", code);
        }
    }
    if (is_shared && kind != WRITE && histories[WRITE].first_time < since) {
        shim::fail("shared memory is read before it is written", code);
    }
    History& own = histories[kind];
    if (own.first_time < since) own.first_time = now;
    own.thread = own.last_time == now && own.thread != threadIdx.x ? SEVERAL : threadIdx.x;
    own.last_time = now;
}

shim::Region* region_of(void* address, size_t size) {
    for (shim::Region* shared : {&current->dynamic_shared, &current->static_shared}) {
        if (shared->holds(address, size)) return shared;
    }
    for (unsigned at = 0; at < current->n_arrays; at++) {
        if (current->arrays[at].holds(address, size)) return current->arrays + at;
    }
    return nullptr;
}

bool is_built_in(void* address) {
    for (Dim* built_in : {&threadIdx, &blockDim, &blockIdx, &gridDim}) {
        if (address == &built_in->x || address == &built_in->y) return true;
    }
    return address == &shim::dynamic_shared;
}

// Such as a table that the compiler has put beside the code.
bool is_constant(void* address, void* code) {
    Dl_info data, program;
    return dladdr(address, &data) && dladdr(code, &program) && data.dli_fbase == program.dli_fbase;
}

// New arrays are filled with this byte. Narrower values than 32 bits may hold it by chance.
bool is_unwritten(void* address, size_t size) {
    auto* bytes = (unsigned char*)address;
    return size >= 4 && std::all_of(bytes, bytes + size, [](auto byte) { return byte == 0xA5; });
}

void watch(void* address, size_t size, Kind kind, void* code) {
    if (shim::stacks.holds(address) || is_built_in(address)) return;
    shim::Region* region = region_of(address, size);
    if (!region && kind == READ && is_constant(address, code)) return;
    if (!region) shim::fail("an access went outside its memory", code);
    region->touched_bytes += size;
    bool is_shared = region == &current->dynamic_shared || region == &current->static_shared;
    if (!is_shared && kind != WRITE && is_unwritten(address, size)) {
        shim::fail("an array is read before it is written", code);
    }
    for (size_t offset = 0; offset < size; offset += 4) {
        visit(histories_at((uintptr_t)address + offset), kind, is_shared, code);
    }
}
}

namespace shim {
void note_launch(Launch* launch) {
    current = launch, launch_time = ++now;
    if (pages.size() <= MOST_PAGES) return;
    pages.clear();
    for (auto& recent : recent_pages) recent = {};
}

void note_block() { block_time = ++now; }
void note_barrier() { ++now; }

void note_atomic(void* address, unsigned size) {
    watch(address, size, ATOMIC, __builtin_return_address(0));
}
}

#define HOOK(name, size, kind) \
    void __tsan_##name(void* address, size_t n) { \
        watch(address, size, kind, __builtin_return_address(0)); \
    }
#define HOOKS(suffix, size) HOOK(read##suffix, size, READ) HOOK(write##suffix, size, WRITE)

extern "C" {
void __tsan_init() {}
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 16) HOOKS(_range, n)
}
