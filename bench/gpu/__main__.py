"""Times tile on this machine's GPU beside cuBLAS, cuFFT, PyTorch and Triton."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton.testing

from bench.gpu.rows import Row, get_rows
from bench.gpu.running import Trial


def time_ms(step: Callable[[], Any]) -> float:
    """As `tile-run --bench` does it: the median between events, with the cache emptied."""
    return float(triton.testing.do_bench(step, return_mode="median"))


def capture(step: Callable[[], Any]) -> Callable[[], Any]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: graph.replay()


def measure(row: Row, folder: Path, dry: bool) -> dict[str, Any]:
    trial = Trial(row, "cpu" if dry else "cuda", folder)
    times, errors = {}, {}
    if dry:
        trial.run("--target=cuda-emulator", "--arch=sm_90a")
    else:
        times["tile"] = trial.run("--target=cuda", "--bench")["median_ms"] / row.steps
    for name, peer in row.peers.items():
        # Triton's interpreter has no bf16.
        if dry and name == "Triton" and row.dtype == torch.bfloat16:
            continue
        try:
            step = trial.make_step(peer, trial.inputs)
            trial.check(step())
            if not dry:
                times[name] = time_ms(capture(step) if row.steps > 1 else step) / row.steps
        except Exception as error:
            errors[name] = str(error)
    result: dict[str, Any] = {"ms": times, "errors": errors}
    if peers := [ms for name, ms in times.items() if name != "tile"]:
        result["ratio"] = min(peers) / times["tile"]
    if times and row.is_memory_bound:
        data = torch.empty(trial.count_least_bytes() // 2, dtype=torch.uint8, device="cuda")
        result["share_of_copy"] = time_ms(data.clone) / times["tile"]
    return result


def show(result: dict[str, Any]) -> None:
    ratio = f"{result['ratio']:.2f}" if "ratio" in result else "-"
    cells = [f"{name} {ms:.4g}" for name, ms in result["ms"].items()]
    if "share_of_copy" in result:
        cells.append(f"{result['share_of_copy']:.0%} of a copy")
    cells += [f"{name} FAILED: {text[:200]!r}" for name, text in result["errors"].items()]
    text = ", ".join(cells) or "values agree"
    print(f"{result['name']:<52}{ratio:>6}{result['target']:>7}  {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="only those whose name contains one of these")
    parser.add_argument("--json", type=Path, default=Path("gpu-bench.json"))
    parser.add_argument("--seconds", type=float, default=450, help="rows past this are skipped")
    parser.add_argument("--dry", action="store_true", help="check small sizes with no GPU or times")
    options = parser.parse_args()
    rows = [r for r in get_rows(options.dry) if any(p in r.name for p in options.rows or [""])]
    if not rows:
        parser.error("no row has such a name")
    if not options.dry and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --dry checks the values without one")
    device = "no GPU: the emulator and the CPU" if options.dry else torch.cuda.get_device_name()
    print(f"{device:<52}{'ratio':>6}{'target':>7}  ms")
    deadline = time.monotonic() + options.seconds
    results = []
    # The many sizes of the f32 matmul come last, so that any other row has its turn.
    for row in sorted(rows, key=lambda row: row.name.startswith("matmul f32")):
        try:
            if time.monotonic() > deadline:
                raise TimeoutError("out of time")
            with tempfile.TemporaryDirectory() as folder:
                result = measure(row, Path(folder), options.dry)
        except (RuntimeError, ValueError, TimeoutError) as error:
            result = {"ms": {}, "errors": {"tile": str(error)}}
        results.append({"name": row.name, "target": row.target} | result)
        show(results[-1])
        options.json.write_text(json.dumps({"device": device, "rows": results}, indent=1))
    raise SystemExit(any(result["errors"] for result in results))


main()
