"""How much longer a repeated `compress bench --device adb` takes than its measuring.

    python -m benchmarks.phone_overhead MODEL [--device adb:SERIAL]

Without --device it uses the test bed's x86_64 stand-in, which has a real adb and adbd but no USB.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.commands import write_page
from compress.devices.local import LocalDevice
from compress.report.table import Table

SECONDS, REPEATS = 2.0, 5


def overhead(model: str, device: str) -> float:
    command = [sys.executable, "-m", "compress", "bench", model, "--device", device, "--seconds", str(SECONDS)]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started - SECONDS


def stand_in(stack: ExitStack) -> str:
    from tests.devices.conftest import StandInPhone, Testbed

    testbed = Testbed(Path(stack.enter_context(tempfile.TemporaryDirectory())))
    stack.callback(testbed.close)
    phone = StandInPhone(testbed, "x86_64", "max", "256m")
    stack.callback(phone.close)
    os.environ["PATH"] = f"{testbed.client.parent}{os.pathsep}{os.environ['PATH']}"
    return phone.device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        device = arguments.device or stand_in(stack)
        first, *repeated = (overhead(arguments.model, device) for _ in range(1 + REPEATS))
    seconds = {
        "First": first,
        f"Repeated, median of {REPEATS}": statistics.median(repeated),
        "Repeated, slowest": max(repeated),
    }
    note = (
        f"What the whole command takes beyond its {SECONDS:.0f} s of measuring, with the runner already built. "
        f"Host: {LocalDevice().environment()['cpu']}. Device: {arguments.device or 'the x86_64 stand-in, no USB'}."
    )
    table = Table(["Run", "Seconds"], [[name, f"{value:.2f}"] for name, value in seconds.items()], [note])
    write_page("phone_overhead", "Overhead of a benchmark on a phone", {"": table})


if __name__ == "__main__":
    main()
