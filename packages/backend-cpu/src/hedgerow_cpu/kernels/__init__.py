"""Free-standing numba kernels. Each works on its own range, so threads can share a call."""
