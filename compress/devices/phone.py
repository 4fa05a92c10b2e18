"""An Android phone over adb: a runner process for each model, taking turns as the local ones do."""

import json
import re
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from compress.data.images import read_image
from compress.data.synthetic import sample_frame
from compress.devices.adb import choose_phone
from compress.devices.cores import CORE_KINDS, choose_cores
from compress.devices.measurement import Measurement
from compress.devices.phone_facts import is_throttling, read_identity, read_state
from compress.devices.phone_folder import place_files
from compress.devices.phone_networks import runner_spec, whole_measurement
from compress.devices.phone_process import PhoneProcess, reply_outputs
from compress.devices.runner.executable import PROTOCOL, build_runner, target_for, target_of
from compress.devices.runner.targets import LAYERS
from compress.errors import InputError, ToolError
from compress.formats.exported import ExportedModel
from compress.formats.manifest import app_settings
from compress.formats.ncnn_param import read_param
from compress.loaders.options import AnyModel
from compress.model.difference import relative_error
from compress.model.graph import Array
from compress.runtimes import Runtime
from compress.runtimes.ncnn_runtime import NcnnRuntime, require_ncnn
from compress.runtimes.networks import join_runtimes, networks_of
from compress.support.progress import progress, say
from compress.tasks.preprocess import prepare

_Turn = dict[str, Any]

ROUNDS = 5
# Sound FP16 arithmetic is about 0.02 from FP32; an overflow is near 1 or infinite.
_TOLERANCES = {"fp16": 0.15, "fp32": 0.02}
_MOST_PICTURES = 8
_MOST_COOLING_SECONDS = 60
_COOLING_STEP_SECONDS = 3
# The time that a phone's governor takes to raise the clocks after a pause.
_RAMP_SECONDS = 0.05


class Phone:
    def __init__(
        self, serial: str | None, threads: int | None, cores: str | None, precision: str, runner: Path | None
    ) -> None:
        if cores not in (None, *CORE_KINDS):
            raise InputError(f"--cores {cores}: expected one of {', '.join(CORE_KINDS)}")
        if precision not in _TOLERANCES:
            raise InputError(f"--precision {precision}: expected one of {', '.join(_TOLERANCES)}")
        own_target = target_of(runner) if runner else None
        self._adb = choose_phone(serial)
        self._identity = read_identity(self._adb)
        if re.match(r"[1-6](\.|$)", self._identity.android):  # its adbd cannot pass input to a command unchanged
            raise ToolError(f"{self._adb.label} runs Android {self._identity.android}; compress needs 7 or later")
        self._target = own_target or target_for(self._identity.abis, self._adb.label)
        if self._target.abi not in self._identity.abis:
            abis = ", ".join(self._identity.abis)
            raise ToolError(f"--runner {runner}: is built for {self._target.abi}, but {self._adb.label} runs {abis}")
        self._has_own_runner, self._precision = bool(runner), precision
        [self._runner] = place_files(self._adb, [runner or build_runner(self._target)])
        with PhoneProcess(self._adb, self._runner) as process:
            self._processor = process.ask("describe")
        if self._processor.get("protocol") != PROTOCOL:
            raise ToolError(f"--runner {runner}: was built for another version of compress; build it again")
        self._cores, self.threads = choose_cores(dict(self._processor["top_khz"]), cores, threads)
        self._states: dict[str, dict[str, Any]] = {}

    def environment(self) -> dict[str, Any]:
        features = self._processor["features"]
        return {
            "device": f"adb:{self._adb.serial}",
            "name": self._identity.name,
            "cpu": self._identity.soc,
            "cores": len(self._processor["top_khz"]),
            "pinned_cores": self._cores,
            "threads": self.threads,
            "system": f"Android {self._identity.android} {self._target.abi}",
            "cpu_features": features,
            "arithmetic": "fp16" if self._precision == "fp16" and "fp16" in features else "fp32",
            "ncnn": self._processor["ncnn"],
            "emulated": self._identity.emulates(self._target.abi),
            **self._states,
        }

    def start_runtime(self, model: AnyModel) -> Runtime:
        return join_runtimes(model, self._start_network)

    def _start_network(self, model: AnyModel) -> Runtime:
        exported = self._runnable(model)
        process, _ = self.load(exported)

        def run(pixels: Array) -> list[Array]:
            request = f"infer {pixels.shape[1]} {pixels.shape[2]}"
            return self._finite(reply_outputs(process.ask(request, pixels.astype("<f4").tobytes())), exported)

        return run

    def measure(
        self, models: Sequence[AnyModel], seconds: float = 1.0, pictures: Sequence[Path] = ()
    ) -> list[Measurement]:
        """Time each model for about `seconds`, and check its outputs on `pictures`, or on a made-up frame."""
        networks = [self._runnable(network) for model in models for network in networks_of(model)]
        measurements = iter(self._measure_networks(networks, seconds, pictures))
        return [whole_measurement(model, measurements) for model in models]

    def _measure_networks(
        self, exported: Sequence[ExportedModel], seconds: float, pictures: Sequence[Path]
    ) -> list[Measurement]:
        frame = sample_frame()
        with ExitStack() as stack:
            processes, load_times, errors = [], [], []
            for model in exported:
                process, load_ms = self.load(model)
                processes.append(stack.enter_context(process))
                load_times.append(load_ms)
                errors.append(self._check(process, model, frame))  # which also warms it up
            turns, throttled = self._take_turns(processes, seconds)
            measurements = []
            for model, process, load_ms, error, own in zip(exported, processes, load_times, errors, turns, strict=True):
                stages = []
                for picture in pictures[:_MOST_PICTURES]:
                    error = max(error, self._check(process, model, read_image(picture)))
                    stages.append(process.ask("stages"))
                stages = stages or [process.ask("stages")]
                samples = tuple(sample for turn in own for sample in turn["samples_ms"])
                measurement = Measurement(
                    samples_ms=samples,
                    preprocess_ms=statistics.median(stage["preprocess_ms"] for stage in stages),
                    decode_ms=statistics.median(stage["decode_ms"] for stage in stages),
                    load_ms=load_ms,
                    cpu_percent=100 * sum(turn["cpu_ms"] for turn in own) / sum(samples),
                    ram_mb=own[-1]["peak_ram_kib"] * 1024 / 1e6,
                    output_error=error,
                    throttled=throttled,
                )
                measurements.append(measurement)
        return measurements

    def layer_times(self, model: AnyModel, seconds: float) -> list[float]:
        """Median milliseconds for each layer of the `.param` file."""
        process, _ = self.load(self._runnable(model))
        with process:
            show_frame(process, sample_frame())
            return process.ask(f"profile {seconds}", seconds=seconds)["layers_ms"]

    def load(self, model: ExportedModel) -> tuple[PhoneProcess, float]:
        """A pinned runner that holds the model, and the milliseconds it took to load."""
        param, weights = place_files(self._adb, model.files)
        process = PhoneProcess(self._adb, " ".join([self._runner, *map(str, self._cores)]))
        configure(process, model)
        return process, process.ask(f"load {param} {weights} {self.threads} {self._precision}")["load_ms"]

    def _take_turns(self, processes: Sequence[PhoneProcess], seconds: float) -> tuple[list[list[_Turn]], bool]:
        """Each model's turns, and whether heat slowed the phone in any."""
        turns: list[list[_Turn]] = [[] for _ in processes]
        states, patience = [], _MOST_COOLING_SECONDS
        for _ in progress(range(ROUNDS), "Timing"):
            while is_throttling(state := read_state(self._adb)) and patience > 0:
                if patience == _MOST_COOLING_SECONDS:
                    say(f"Phone {self._adb.serial} is hot; waiting up to {patience} s for it to cool.")
                time.sleep(_COOLING_STEP_SECONDS)
                patience -= _COOLING_STEP_SECONDS
            states.append(state)
            for process, own in zip(processes, turns, strict=True):
                own.append(process.ask(f"time {_RAMP_SECONDS} {seconds / ROUNDS}", seconds=seconds / ROUNDS))
        states.append(read_state(self._adb))
        self._states = {"before": states[0], "after": states[-1]}
        return turns, any(map(is_throttling, states))

    def _check(self, process: PhoneProcess, model: ExportedModel, frame: Image.Image) -> float:
        """Run a frame on the phone, and return how far its outputs are from this machine's."""
        outputs = self._finite(reply_outputs(show_frame(process, frame)), model)
        expected = NcnnRuntime(model, 1, fp16_arithmetic=False)(prepare(frame, model.spec)[0])
        error = relative_error(outputs, expected)
        if error > _TOLERANCES[self._precision]:
            raise self._wrong(model, f"outputs that differ from this machine's (relative error {error:.2g})")
        return error

    def _finite(self, outputs: list[Array], model: ExportedModel) -> list[Array]:
        if not all(np.isfinite(output).all() for output in outputs):
            raise self._wrong(model, "NaN or infinite outputs")
        return outputs

    def _wrong(self, model: ExportedModel, what: str) -> ToolError:
        advice = "; FP16 has likely overflowed: export it with compress, or try --precision fp32"
        return ToolError(f"{model.path}: {self._adb.label} computes {what}{advice * (self._precision == 'fp16')}")

    def _runnable(self, model: AnyModel) -> ExportedModel:
        model = require_ncnn(model, "a phone")
        missing = sorted({layer.type for layer in read_param(model.path)} - LAYERS)
        if missing and not self._has_own_runner:
            raise InputError(
                f"{model.path}: the phone's runner is built without {', '.join(missing)}; "
                "give a build that has every layer with --runner"
            )
        return replace(model, spec=runner_spec(model.spec))


def configure(process: PhoneProcess, model: ExportedModel) -> None:
    process.ask("configure", json.dumps(app_settings(model), ensure_ascii=False).encode(errors="replace"))


def show_frame(process: PhoneProcess, frame: Image.Image) -> dict[str, Any]:
    """Have the phone preprocess an RGB picture and run it. Later requests use the same picture."""
    return process.ask(f"frame {frame.height} {frame.width}", frame.tobytes())
