"""Repeats, their spread, and Markdown tables."""

import os
import statistics
from contextlib import contextmanager


def spread(values, form=",.0f"):
    """The median, with the lowest and highest."""
    values = list(values)
    middle = format(statistics.median(values), form)
    return middle if len(values) == 1 else f"{middle} ({min(values):{form}} to {max(values):{form}})"


def ratio(ours, theirs):
    """Repeats alternate between the product and its peer, so each pair gives a ratio."""
    return spread((a / b for a, b in zip(ours, theirs, strict=True)), ".2f")


def show(title, header, rows):
    """Prints each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
"""Holds the product, numpy and XLA to AVX2. ONNX Runtime has no such switch, and uses all that the processor has."""

CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cores(cores):
    """Threads and processes that start in the block stay on these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
