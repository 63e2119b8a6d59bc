// The rows of a batch of nodes, dealt out in chunks. `spans.py` makes the table.

// A node's rows are a range of the array `order`.
struct Span {
    i64 start, count;
    i64 first_chunk;  // how many chunks the spans before it have
    i64 tag;  // a number whose meaning each kernel defines, such as a slot or a node
};

struct Chunk {
    int span;
    i64 start, stop;

    __device__ Chunk(const Span* spans, int n_spans, int chunk_rows, i64 number) {
        // The last span that starts at or before this chunk, which passes over empty ones.
        int low = 0, high = n_spans - 1;
        while (low < high) {
            int middle = (low + high + 1) / 2;
            if (spans[middle].first_chunk <= number) low = middle;
            else high = middle - 1;
        }
        span = low;
        start = spans[span].start + (number - spans[span].first_chunk) * chunk_rows;
        stop = lesser(start + chunk_rows, spans[span].start + spans[span].count);
    }
};
