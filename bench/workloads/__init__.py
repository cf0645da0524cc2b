"""One module for each workload. Each has `cases(scale)`, which lists its rows of the table."""

NAMES = (
    "matmul",
    "small_matmul",
    "fft",
    "fft_filter",
    "sin_add",
    "softmax",
    "layer_norm",
    "row_sums",
    "attention",
    "mlp",
    "layers",
    "indexed",
    "order",
    "algebra",
)
