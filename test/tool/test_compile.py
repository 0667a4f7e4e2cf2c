"""convgemm.compile."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from iree.compiler import ir

import convgemm
import support
from convgemm import devices


def test_threads_make_the_same_bytes_from_text_and_from_any_path(sample, tmp_path):
    copy = tmp_path / "- un modèle {1}.mlir"
    copy.write_text(sample.read_text())
    with ThreadPoolExecutor() as pool:
        from_text = pool.submit(convgemm.compile, sample.read_text())
        from_path = pool.submit(convgemm.compile, str(copy), output=tmp_path / "ça va.vmfb")
    assert from_path.result().read_bytes() == from_text.result()
    assert b"convgemm_conv_0" in from_text.result()
    assert convgemm.load(from_path.result()).functions == ("main",)


def test_what_is_left_to_iree_gives_a_warning(sample):
    flags = ["--iree-input-demote-f64-to-f32=false", "--compile-to=preprocessing"]
    with pytest.warns(convgemm.Remark, match="^<input>:8:11: left to IREE: it sums f64 in f64$"):
        convgemm.compile(sample.read_text().replace("f32", "f64"), target="sm_80", flags=flags)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["missing.mlir"], {}, "'missing.mlir' is not a file"),
        ([b""], {}, "<input> is empty"),
        (["module {}"], {}, "<input> has no public function"),
        ([7], {}, "takes a path, MLIR text or a torch.nn.Module, not int"),
        (["module {}", ()], {}, "example_inputs are only for a torch.nn.Module"),
        (["module {}"], {"flags": "--convgemm-strict"}, "flags must be a list"),
        ([torch.nn.ReLU(), torch.ones(2)], {}, "ReLU needs example_inputs: a tuple"),
        ([torch.nn.Conv1d(3, 4, 1), [torch.ones(1, 2, 5)]], {}, "cannot export Conv1d: .*channels"),
    ],
)
def test_a_bad_source_is_named(arguments, options, message):
    with pytest.raises(convgemm.Error, match=message):
        convgemm.compile(*arguments, target=support.TARGET, **options)


def test_without_a_gpu_it_asks_for_a_target(sample, monkeypatch):
    monkeypatch.setattr(devices, "of_driver", lambda _: ())
    with pytest.raises(convgemm.Error, match="found no GPU: name a target"):
        convgemm.compile(sample)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("NVIDIA H100 80GB HBM3", "ampere"),
        ("NVIDIA GeForce RTX 4090", "ampere"),
        ("NVIDIA GeForce RTX 2080 Ti", "turing"),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", "rdna3"),
        ("Intel(R) UHD Graphics 630", "vp_android_baseline_2022"),
    ],
)
def test_a_vulkan_devices_name_gives_its_target(name, target):
    assert devices.vulkan_target(name) == target


def test_the_api_costs_nothing_until_it_is_used():
    code = "import sys, convgemm; print(*(x for x in sys.modules if x.startswith('convgemm')))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == ["convgemm", "convgemm._import_hook"]


def test_wrapping_our_operations_searches_for_no_module(monkeypatch):
    finder = mock.Mock(**{"find_spec.return_value": None})
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse('"convgemm.conv"() : () -> ()')
        monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])
        assert [op.operation.name for op in module.body] == ["convgemm.conv"]
    finder.find_spec.assert_not_called()
