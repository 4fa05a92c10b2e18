"""Stand-in phones: a real adbd and adb, confined to private namespaces, with ARM programs run by qemu."""

import itertools
import os
import shlex
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from platformdirs import user_cache_path

SCRIPTS = Path(__file__).with_name("testbed")
TEMPLATE = Path(os.environ.get("COMPRESS_TESTBED", user_cache_path("compress") / "testbed")) / "root"
PROCESSORS = {"arm64-v8a": "cortex-a76", "armeabi-v7a": "cortex-a15"}
STATE = """Thermal Status: 0
Current Battery Service state:
  AC powered: false
  USB powered: true
  level: 81
  temperature: 294
"""


class Testbed:
    def __init__(self, folder):
        self.folder, self.ports = folder, itertools.count(7001)
        settings = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": folder, "TMPDIR": folder, "ADB_MDNS": 0}
        self._clean = ["env", "-i", *(f"{key}={value}" for key, value in settings.items())]
        unshare = ["unshare", "-U", "-r", "-n", "-m", "-p", "-f", "--kill-child", "--mount-proc"]
        self._holder = subprocess.Popen(
            [*self._clean, *unshare, "sh", SCRIPTS / "namespaces.sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline() == b"ready\n", "needs user namespaces and Linux 6.7 or later"
        first = psutil.Process(self._holder.pid).children()[0].pid
        enter = ["nsenter", "-t", str(first), "-U", "-n", "-m", "-p", "--preserve-credentials"]
        # nsenter forks; setpriv lets the fork die with it, as adb itself would.
        self.inside = [*self._clean, *enter, shutil.which("setpriv"), "--pdeathsig", "KILL"]
        self.client = folder / "client" / "adb"
        write_script(self.client, f'exec {shlex.join([*self.inside, shutil.which("adb")])} "$@"')

    def adb(self, *arguments):
        result = subprocess.run(
            [self.client, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30
        )
        return result.stdout

    def close(self):
        self._holder.communicate()


class StandInPhone:
    def __init__(self, testbed, abi, processor, storage):
        port = next(testbed.ports)
        self._testbed, self.serial, self.root = testbed, f"127.0.0.1:{port}", testbed.folder / f"phone-{port}"
        self.device = f"adb:{self.serial}"
        shutil.copytree(TEMPLATE, self.root, symlinks=True)
        properties = {
            "ro.product.manufacturer": "Test",
            "ro.product.model": "Bed",
            "ro.soc.model": processor,
            "ro.build.version.release": "14",
            "ro.product.cpu.abilist": abi,
            "ro.hardware": "ranchu" if abi == "x86_64" else "testbed",
        }
        listing = "\n".join(f"[{key}]: [{value}]" for key, value in properties.items())
        self.install("getprop", f"echo '{listing}'")
        self.install("dumpsys", f"echo '{STATE}'")
        start = [*testbed.inside, "sh", SCRIPTS / "adbd.sh", self.root, str(port), processor, storage]
        self._starter = subprocess.Popen(start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: "connected to" in testbed.adb("connect", self.serial))
        wait_until(lambda: f"{self.serial}\tdevice" in testbed.adb("devices"))
        self.adbd = psutil.Process(self._starter.pid).children()[0]

    def install(self, name, script):
        write_script(self.root / "bin" / name, script)

    def shell(self, script):
        return self._testbed.adb("-s", self.serial, "shell", script)

    def runners(self):
        commands = {}
        for child in self.adbd.children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # it has just ended
                commands[child] = child.cmdline()
        return [child for child, words in commands.items() if words and Path(words[0]).name != "sh"]

    def unplug(self):
        if self._starter.poll() is None:
            self.adbd.kill()
            self._starter.wait()

    def close(self):
        self._testbed.adb("disconnect", self.serial)
        self.unplug()


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="session")
def testbed(tmp_path_factory):
    if not TEMPLATE.is_dir():
        pytest.skip("needs the phone test bed; run .ci/phone-testbed")
    bed = Testbed(tmp_path_factory.mktemp("testbed"))
    yield bed
    bed.close()


@pytest.fixture
def plug_in(testbed, monkeypatch):
    """Makes stand-in phones. Until the test ends, `adb` on PATH sees them and no others."""
    monkeypatch.setenv("PATH", f"{testbed.client.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    phones = []

    def plug(abi="x86_64", processor=None, storage="64m"):
        phones.append(StandInPhone(testbed, abi, processor or PROCESSORS.get(abi, "max"), storage))
        return phones[-1]

    yield plug
    for phone in phones:
        phone.close()


@pytest.fixture
def write_ncnn(tmp_path):
    """Writes a foreign NCNN model from its layers' lines, and its weights as raw bytes."""

    def write(lines, weights=b"", name="net"):
        path = tmp_path / f"{name}.param"
        blobs = sum(int(line.split()[3]) for line in lines)
        path.write_text("\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]))
        path.with_suffix(".bin").write_bytes(weights)
        return path

    return write


@pytest.fixture
def convolutions(write_ncnn):
    """Writes a chain of 1x1 convolutions on a 16x16 picture, with weights of the given sizes."""

    def write(*gains, name="net", width=16):
        generator, lines, weights = np.random.default_rng(0), ["Input in 0 1 b0 0=16 1=16 2=3"], b""
        for index, gain in enumerate(gains):
            count = width * (width if index else 3)
            lines.append(f"Convolution conv{index} 1 1 b{index} b{index + 1} 0={width} 1=1 6={count}")
            weights += bytes(4) + (gain * generator.normal(size=count)).astype("<f4").tobytes()
        return write_ncnn(lines, weights, name)

    return write
