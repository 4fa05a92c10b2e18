"""`compress app --device adb`, with a script in place of the phone's browser."""

import signal
import subprocess
import sys

import psutil
import pytest

import compress
from compress.errors import ToolError
from compress.example import DETECTOR
from compress.webapp.runtime import fetch_runtime

BROWSER = r"""echo "$@" > /data/local/tmp/intent
port=${5##*:}
{
    printf 'GET / HTTP/1.0\r\nHost: localhost\r\n\r\n'
    until grep -qs '</html>' /data/local/tmp/page; do sleep 0.1; done
} | netcat 127.0.0.1 "${port%/}" > /data/local/tmp/page"""


def test_the_phone_fetches_the_app_from_its_own_localhost(plug_in, testbed, tmp_path):
    phone = plug_in()
    phone.install("am", BROWSER)
    # The command runs beside the adb server, whose localhost is the test bed's.
    command = [*testbed.inside, "env", f"COMPRESS_APP_CACHE={fetch_runtime()[0].parents[1]}", sys.executable, "-m"]
    command += ["compress", "app", DETECTOR, "-o", tmp_path / "app", "--name", "Leaves", "--device", "adb"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Opened http://localhost:8737/") for line in process.stdout)
            intent = phone.shell("cat /data/local/tmp/intent")
            assert intent == "start -a android.intent.action.VIEW -d http://localhost:8737/\n"
            assert "<title>Leaves</title>" in phone.shell("cat /data/local/tmp/page")
            assert "tcp:8737" in testbed.adb("-s", phone.serial, "reverse", "--list")
        finally:
            for child in psutil.Process(process.pid).children():
                child.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert "tcp:8737" not in testbed.adb("-s", phone.serial, "reverse", "--list")


def test_no_phone_or_no_browser_is_a_device_failure(plug_in, testbed, tmp_path):
    with pytest.raises(ToolError, match="no phone is attached"):
        compress.app(DETECTOR, tmp_path / "app", device="adb")
    assert not (tmp_path / "app").exists()
    phone = plug_in()
    phone.install("am", "echo 'Error: Activity not started, unable to resolve Intent'")
    with pytest.raises(ToolError, match="cannot open a web page"):
        compress.app(DETECTOR, tmp_path / "app", device=phone.device)
    assert "tcp:" not in testbed.adb("-s", phone.serial, "reverse", "--list")
