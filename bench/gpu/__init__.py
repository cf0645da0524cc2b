"""The GPU benchmark, and the report on its kernels that needs no GPU."""
