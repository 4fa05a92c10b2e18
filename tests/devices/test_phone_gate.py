"""`compress check` through the real adb and adbd, with the ARM runner under qemu."""

import json

import compress
from compress.gate import timing


def test_a_phone_catches_a_slower_model_and_keeps_its_timings_to_itself(plug_in, convolutions, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "LEAST_ROUNDS", 10)
    monkeypatch.setattr(timing, "MOST_SECONDS", 0)
    monkeypatch.setattr(timing, "_BATCH_SECONDS", 0.1)
    stand_in = plug_in("arm64-v8a")
    old, new = convolutions(0.25, 0.25, name="old"), convolutions(*[0.25] * 24, name="new")
    on_phone = {"device": "adb", "threads": 1, "precision": "fp32"}

    result = compress.check(new, against=old, markdown=tmp_path / "gate.md", **on_phone)
    assert (result["findings"][3]["metric"], result["findings"][3]["status"]) == ("latency_ms", "regressed")
    assert "emulated" in (tmp_path / "gate.md").read_text()

    baseline = tmp_path / "baseline.json"
    monkeypatch.setattr("compress.gate.yardstick._SIDE", 16)
    compress.check(old, baseline, update=True, **on_phone)
    assert json.loads(baseline.read_text())["timing"]["machine"]["name"] == "Test Bed"
    assert stand_in.serial not in baseline.read_text()
    assert compress.check(old, baseline, threads=1)["verdict"] == "Passed. Not compared: Latency ms, RAM MB."
