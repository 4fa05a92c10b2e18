import argparse
import collections
import enum
import os
import pathlib
import pickle
import subprocess
import sys
import types
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from compress.errors import InputError
from compress.loaders import limits
from compress.loaders.pickles import StandIn, read_pickle

both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


def save(contents, path, zipped=True, protocol=2):
    torch.save(contents, path, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    return path


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_come_back_as_torch_saved_them(tmp_path, zipped, protocol):
    base = torch.arange(24.0).reshape(2, 3, 4)
    kinds = (torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int8, torch.uint8, torch.bool)
    tensors = collections.OrderedDict({str(kind): base.to(kind) for kind in kinds})
    tensors |= {"view": base[1, :, ::2].T, "scalar": torch.tensor(3), "empty": torch.empty(0, 2)}
    tensors |= {"expanded": base[0, 0].expand(5, 4), "parameter": torch.nn.Parameter(base)}
    loaded = read_pickle(save(tensors, tmp_path / "x.pt", zipped, protocol))
    torch.testing.assert_close(loaded, tensors, rtol=0, atol=0)


@both_formats
def test_modules_become_stand_ins(tmp_path, zipped):
    layer = torch.nn.Conv2d(3, 4, 1, stride=2)
    loaded = read_pickle(save(layer, tmp_path / "x.pt", zipped))
    assert isinstance(loaded, StandIn)
    assert (loaded.origin, loaded.stride) == ("torch.nn.modules.conv.Conv2d", (2, 2))
    assert torch.equal(loaded.weight, layer.weight)


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_training_extras_are_inert(tmp_path, monkeypatch, zipped, protocol):
    framework = types.ModuleType("a_framework")
    framework.AttributeDict = type("AttributeDict", (dict,), {"__module__": "a_framework"})
    framework.ListConfig = type("ListConfig", (list,), {"__module__": "a_framework"})
    framework.Stage = enum.Enum("Stage", ["FIT"], module="a_framework")
    extras = {
        "paths": [Call(pathlib.WindowsPath, "C:\\", "runs"), Call(pathlib.PosixPath, "/", "runs")],
        "opt": argparse.Namespace(imgsz=320, device=torch.device("cuda:1"), steps=range(3)),
        "fitness": [np.float64(0.5), np.array([0.25]), np.array([None])],
        "hyper_parameters": framework.AttributeDict(rate=0.1, sizes=framework.ListConfig([1, 2])),
        "stage": framework.Stage.FIT,
        "cache": collections.defaultdict(dict, seen={1: 2}),
        "state_dict": {"weight": torch.ones(2)},
    }
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "a_framework", framework)
        path = save(extras, tmp_path / "x.ckpt", zipped, protocol)
    loaded = read_pickle(path)
    assert loaded["state_dict"]["weight"].tolist() == [1, 1]
    assert (loaded["opt"].imgsz, loaded["hyper_parameters"].rate, loaded["fitness"][0]) == (320, 0.1, 0.5)
    assert loaded["cache"] == {"seen": {1: 2}}
    assert all(isinstance(value, StandIn) for value in [*loaded["paths"], loaded["stage"]])


def test_types_as_dill_writes_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.pt", "w") as archive:
        archive.writestr("x/data.pkl", b"cdill._dill\n_load_type\n(Vset\ntR((K\x07ltR.")
    assert read_pickle(tmp_path / "x.pt") == {7}


def payloads(marker):
    code = f"open({str(marker)!r}, 'w')"
    return {
        "system": Call(os.system, f'echo > "{marker}"'),
        "builtins.eval": Call(eval, code),
        "builtins.exec": Call(exec, code),
        "open": Call(open, str(marker), "w"),
        "subprocess.Popen": Call(subprocess.Popen, [sys.executable, "-c", code]),
        "pickle.loads": Call(pickle.loads, pickle.dumps(Call(eval, code))),
        "torch.serialization.save": Call(torch.serialization.save, 1, str(marker)),
        "builtins.getattr": Call(getattr, "text", "__class__"),
    }


@both_formats
@pytest.mark.parametrize("name", payloads(""))
def test_a_call_runs_nothing_and_is_named(tmp_path, zipped, name):
    marker = tmp_path / "ran"
    path = save({"weight": torch.ones(1), "note": payloads(marker)[name]}, tmp_path / "x.pt", zipped)
    with pytest.raises(InputError, match=rf"x\.pt: asks for \S*{name}, which compress will not run"):
        read_pickle(path)
    assert not marker.exists()


def test_the_command_refuses_a_bare_hostile_pickle_in_one_line(tmp_path, cli):
    (tmp_path / "x.pt").write_bytes(pickle.dumps(payloads(tmp_path / "ran")["builtins.eval"]))
    [line] = cli("info", "x.pt", status=2).stderr.splitlines()
    assert "builtins.eval" in line
    assert not (tmp_path / "ran").exists()


def test_a_named_module_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with zipfile.ZipFile(tmp_path / "x.pt", "w") as archive:
        archive.writestr("x/data.pkl", b"cplanted\nThing\n)R.")
    assert read_pickle(tmp_path / "x.pt").origin == "planted.Thing"


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(tmp_path / "x.pt")
    with pytest.raises(InputError, match="TorchScript"):
        read_pickle(tmp_path / "x.pt")


@pytest.mark.parametrize(
    "data",
    [b"", b"<!DOCTYPE html>", b"version 1\noid sha256:00\n", b"PK\x03\x04", pickle.dumps({}), b"Nr\xff\xff\xff\x7f."],
)
def test_foreign_files_are_refused(tmp_path, data):
    (tmp_path / "x.pt").write_bytes(data)
    with pytest.raises(InputError, match=r"x\.pt: is truncated, damaged or not a PyTorch checkpoint"):
        read_pickle(tmp_path / "x.pt")


@both_formats
@given(share=st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, zipped, share):
    path = save({"weight": torch.ones(200)}, tmp_path_factory.mktemp("cut") / "x.pt", zipped)
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match="truncated"):
        read_pickle(path)


def test_a_changed_weight_fails_the_checksum(tmp_path):
    path = save({"weight": torch.full((64,), 65, dtype=torch.uint8)}, tmp_path / "x.pt")
    path.write_bytes(path.read_bytes().replace(b"A" * 64, b"A" * 63 + b"B"))
    with pytest.raises(InputError, match="damaged"):
        read_pickle(path)


@both_formats
def test_the_size_limit_counts_files_and_repeating_views(tmp_path, monkeypatch, zipped):
    with pytest.raises(InputError, match="the limit for a model is 2,000 MB"):
        read_pickle(save(torch.ones(1).expand(10**6, 10**6), tmp_path / "view.pt", zipped))
    monkeypatch.setattr(limits, "MAX_MODEL_MB", 1)
    assert len(read_pickle(save(torch.ones(200_000), tmp_path / "small.pt", zipped))) == 200_000
    with pytest.raises(InputError, match="the limit for a model is 1 MB"):
        read_pickle(save(torch.ones(300_000), tmp_path / "large.pt", zipped))
