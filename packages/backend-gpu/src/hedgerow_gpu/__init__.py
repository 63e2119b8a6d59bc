"""Hedgerow's back end for NVIDIA GPUs: CUDA kernels, loaded through CuPy."""
