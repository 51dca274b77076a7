"""What the machine can do at most, measured beside the workloads that it limits."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from harness import ROOT, Bench, Limit


def arithmetic_peak(bench: Bench, arithmetic: str, operations: float) -> Limit:
    """For a workload that takes `operations` in f32, bf16 or int8 for each of its units.

    The peak is that of the fastest instructions for that arithmetic, or f32's where there are none.
    """
    lines = bench.run([ROOT / "build/scripts/benchmarks/fma-peak", bench.threads, arithmetic]).output
    rates = {name: float(rate) for rate, name in (line.split(maxsplit=1) for line in lines.splitlines())}
    if not rates:
        return arithmetic_peak(bench, "f32", operations)
    fastest = max(rates, key=lambda name: rates[name])
    unit = "GOP/s" if arithmetic == "int8" else "GFLOP/s"
    return Limit(f"{arithmetic} peak ({fastest})", unit, rates[fastest] / 1e9, operations / 1e9)


def read_bandwidth(bench: Bench, size: float, *, held: float) -> Limit:
    """For one that reads `size` bytes for each. The probe reads `held` bytes, so caches help it as much."""
    return Limit("read bandwidth", "GB/s", read_rate(int(held), bench.threads) / 1e9, size / 1e9)


def read_rate(size: int, threads: int) -> float:
    """Bytes a second through huge pages. memcmp reads two streams, which a core does faster than one."""
    import numpy

    memory = numpy.ones(size, numpy.uint8)
    part = size // (2 * threads) // 64 * 64
    memcmp = ctypes.CDLL(None).memcmp
    memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    passes = max(1, 2_000_000_000 // size)

    def read(thread: int) -> None:
        start = memory.ctypes.data + 2 * thread * part
        for _ in range(passes):
            memcmp(start, start + part, part)

    def once(pool: ThreadPoolExecutor) -> float:
        started = time.perf_counter()
        list(pool.map(read, range(threads)))
        return passes * 2 * threads * part / (time.perf_counter() - started)

    with ThreadPoolExecutor(threads) as pool:
        return median(once(pool) for _ in range(5))
