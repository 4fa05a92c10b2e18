"""Which of a phone's cores a benchmark is pinned to."""

from collections.abc import Mapping

from compress.errors import InputError
from compress.runtimes import MAX_DEFAULT_THREADS

CORE_KINDS = ("big", "little", "all")


def choose_cores(top_khz: Mapping[int, int], kind: str | None, threads: int | None) -> tuple[list[int], int]:
    """The cores and the number of threads: a core for each thread, the fastest first, so that none can wander.

    Without a `kind`, little cores are added only when `threads` outnumbers the big ones.
    """
    fastest_first = sorted(top_khz, key=lambda core: (-top_khz[core], -core))
    middle = (min(top_khz.values()) + max(top_khz.values())) / 2  # NCNN's own line between big and little
    big = [core for core in fastest_first if top_khz[core] >= middle]
    pool = {"big": big, "little": fastest_first[len(big) :]}.get(kind or "all", fastest_first)
    if not pool:
        raise InputError("--cores little: this phone's cores are all alike")
    threads = threads or (len(pool) if kind == "all" else min(len(pool if kind else big), MAX_DEFAULT_THREADS))
    if threads > len(pool):
        which = f"{kind} " if kind in ("big", "little") else ""
        raise InputError(f"--threads {threads}: the phone has only {len(pool)} {which}core{'s' * (len(pool) != 1)}")
    return sorted(pool if kind == "all" else pool[:threads]), threads
