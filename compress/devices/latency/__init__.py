"""How long a network would take on a device, from a table of layers timed there.

FLOPs mislead, and so does any smooth formula: NCNN has special code for some widths, and on one x86 core a stem with
8 filters takes a third of the time of one with 16.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import product
from statistics import median
from typing import Literal, Self

from platformdirs import user_cache_path

from compress.devices import Device
from compress.devices.latency.probes import YARDSTICKS, Probe, Site, batches, quicker_form, site_of, time_probes
from compress.errors import InputError
from compress.model.graph import Graph, Node
from compress.support.documents import Record, parse_json, validate
from compress.support.files import read_text, write_text
from compress.support.progress import progress

Shapes = Mapping[str, tuple[int, ...]]
_STEP = 8
_WIDEST_EXACT = 64  # wider layers are timed at powers of two, between which their time is close to linear
_LEAST_DRIFT = 1.15
_DEVICE_FACTS = ("name", "cpu", "threads", "system", "arithmetic", "ncnn")


class _Table(Record):
    format: Literal["compress-latency"] = "compress-latency"
    version: Literal[1] = 1
    ms: dict[str, float]


class LatencyModel:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._allowed_forms: frozenset[str] = frozenset()
        environment = device.environment()
        facts = json.dumps([environment.get(key) for key in _DEVICE_FACTS])
        self.path = user_cache_path("compress") / "latency" / f"{hashlib.sha256(facts.encode()).hexdigest()[:16]}.json"
        self._timed: dict[str, float] = {}
        self._known: dict[Probe, float] = {}
        with suppress(InputError):  # absent, damaged or of another version: the layers are timed again
            self._timed = dict(validate(_Table, parse_json(read_text(self.path), self.path), self.path).ms)

    def allowing(self, forms: frozenset[str]) -> Self:
        """Shares this table, but prices a layer in one of these forms if that is quicker."""
        other = copy(self)
        other._allowed_forms = forms
        return other

    def graph_ms(self, graph: Graph, shapes: Shapes) -> float:
        self.prepare((node, shapes) for node in graph.nodes)
        return sum(self.layer_ms(node, shapes, *widths(node, shapes)) for node in graph.nodes)

    def layer_ms(self, node: Node, shapes: Shapes, inputs: int, outputs: int) -> float:
        """Of one node, if it had this many input and output channels."""
        if (site := _site(node, shapes)) is None:
            return 0.0
        ms = min(sum(map(self._probe_ms, layers)) for layers in self._forms(Probe(site, inputs, outputs)).values())
        # A grouped convolution is priced as a depthwise one for each channel that a filter reads.
        return ms * (node.weight.shape[1] if site.kind == "ConvolutionDepthWise" else 1)

    def paying_forms(self, graph: Graph, shapes: Shapes) -> frozenset[str]:
        """Those of the allowed forms that make this network quicker."""
        self.prepare((node, shapes) for node in graph.nodes)
        savings: defaultdict[str, float] = defaultdict(float)
        for probe in _probes((node, shapes) for node in graph.nodes):
            for form, layers in self._forms(probe).items():
                savings[form] += self._probe_ms(probe) - sum(map(self._probe_ms, layers))
        return frozenset(form for form, ms in savings.items() if ms > 0)

    def prepare(self, nodes: Iterable[tuple[Node, Shapes]], narrower: bool = False) -> None:
        """Time at once all that these nodes will ask for; with `narrower`, at whatever width pruning leaves them."""
        wanted = set(_probes(nodes))
        if narrower:
            wanted = {
                Probe(site, *pair)
                for site, inputs, outputs in wanted
                for pair in product(_up_to(inputs), _up_to(outputs))
            }
        layers = {layer for probe in wanted for form in self._forms(probe).values() for layer in form}
        self._time({corner for layer in layers for corner in _corners(layer)})

    def _forms(self, probe: Probe) -> dict[str, list[Probe]]:
        quicker = quicker_form(probe)
        return {"plain": [probe]} | dict([quicker] if quicker and quicker[0] in self._allowed_forms else [])

    def _probe_ms(self, probe: Probe) -> float:
        if probe not in self._known:
            corners = _corners(probe)
            self._time(corners)
            self._known[probe] = sum(share * self._timed[_key(corner)] for corner, share in corners.items())
        return self._known[probe]

    def _time(self, probes: Iterable[Probe]) -> None:
        if missing := sorted(probe for probe in probes if _key(probe) not in self._timed):
            for batch in progress(list(batches(missing)), "Timing layers"):
                self._time_batch(batch)
            with suppress(InputError):  # a read-only home costs only the cache
                write_text(self.path, _Table(ms=self._timed).model_dump_json())

    def _time_batch(self, batch: Sequence[Probe]) -> None:
        """The same few layers are timed in every batch, to tell when heat or other work has changed the device."""
        probes = [*YARDSTICKS, *batch]
        measured = dict(zip(map(_key, probes), time_probes(self._device, probes), strict=True))
        drift = median(measured[key] / self._timed.get(key, measured[key]) for key in map(_key, YARDSTICKS))
        drift = drift if max(drift, 1 / drift) > _LEAST_DRIFT else 1.0
        self._timed |= {key: ms / drift for key, ms in measured.items() if key not in self._timed}


def widths(node: Node, shapes: Shapes) -> tuple[int, int]:
    source = shapes[node.inputs[0]] if node.inputs else ()
    return math.prod(source[1:2]), math.prod(shapes[node.name][1:2])


def _probes(nodes: Iterable[tuple[Node, Shapes]]) -> list[Probe]:
    return [Probe(site, *widths(node, shapes)) for node, shapes in nodes if (site := _site(node, shapes))]


def _site(node: Node, shapes: Shapes) -> Site | None:
    return site_of(node, shapes[node.inputs[0]], shapes[node.name]) if node.inputs else None


def _key(probe: Probe) -> str:
    return json.dumps(probe, separators=(",", ":"))


def _corners(probe: Probe) -> dict[Probe, float]:
    """The timed probes that this one lies between, with the share of each."""
    outputs = _timed_widths(probe.outputs)
    if not probe.site.mixes_channels:
        return {Probe(probe.site, width, width): share for width, share in outputs.items()}
    pairs = product(_timed_widths(probe.inputs).items(), outputs.items())
    return {Probe(probe.site, read, made): first * second for (read, first), (made, second) in pairs}


def _timed_widths(width: int) -> dict[int, float]:
    if width <= _WIDEST_EXACT:
        return {width if width < 2 * _STEP else width + -width % _STEP: 1.0}
    width += -width % (2 * _STEP)  # NCNN computes whole blocks of channels
    lower = 1 << (width.bit_length() - 1)
    return {lower: 1.0} if width == lower else {lower: 2 - width / lower, 2 * lower: width / lower - 1}


def _up_to(width: int) -> set[int]:
    powers = (1 << power for power in range(_WIDEST_EXACT.bit_length(), width.bit_length()))
    return {*range(_STEP, min(width, _WIDEST_EXACT) + 1, _STEP), *powers, width}
