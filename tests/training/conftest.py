import os
import socket
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def torchrun():
    """Runs a script or `-m module` as two CPU processes that talk over loopback."""

    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        result = subprocess.run(
            [*command, f"--master-port={port}", *map(str, arguments)],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
