"""`convgemm doctor`. Each check runs only once those that it depends on have passed."""

import argparse
import importlib
import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator

from . import _host
from .errors import Error, require_extra

_EXTRAS = {"torch": "iree.turbine", "onnx": "onnx", "ray": "ray"}
_CONVOLUTION = """
func.func @main(%x: tensor<1x18x16xf32>, %w: tensor<3x16x16xf32>) -> tensor<1x16x16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x16xf32>
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x18x16xf32>, tensor<3x16x16xf32>)
      outs(%zeros : tensor<1x16x16xf32>) -> tensor<1x16x16xf32>
  return %y : tensor<1x16x16xf32>
}"""


def main(words: list[str]) -> int | str:
    description = "Checks the installation and the devices, and says how to mend each."
    argparse.ArgumentParser("convgemm doctor", description=description).parse_args(words)
    print(f"convgemm {importlib.metadata.version('convgemm')}, Python {sys.version.split()[0]}")
    passed = [_report("compiler", _compiler), _report("runtime", _runtime)]
    if all(passed):
        passed += [_report("plugin", _plugin), _report("iree-compile", _script)]
        passed.append(_report("devices", _devices) and _report("convolution", _convolution))
    _report("extras", _extras)
    return 0 if all(passed) else "convgemm doctor: error: mend what is marked FAIL"


def _report(name: str, check: Callable[[], Iterator[str]]) -> bool:
    try:
        for line in check():
            print(f"ok    {name:14}{line}", flush=True)
    except Error as error:
        print(f"FAIL  {name:14}{error}", flush=True)
        return False
    return True


def _reinstall(package: str) -> str:
    return f"pip install --force-reinstall {package}=={_newest()}"


def _newest() -> str:
    return list(_host.RELEASES.values())[-1].name


def _compiler() -> Iterator[str]:
    try:
        importlib.import_module("iree.compiler")
        _host.find()
    except (ImportError, OSError, _host.UnsupportedIreeError) as error:
        raise Error(f"{error}: {_reinstall('iree-base-compiler')}") from None
    yield f"IREE {_host.release().name}"


def _runtime() -> Iterator[str]:
    try:
        importlib.import_module("iree.runtime")
        version = importlib.metadata.version("iree-base-runtime")
    except ImportError as error:
        raise Error(f"{error}: {_reinstall('iree-base-runtime')}") from None
    if version not in (x.name for x in _host.RELEASES.values()):
        raise Error(f"iree-base-runtime is {version}: {_reinstall('iree-base-runtime')}")
    yield f"IREE {version}"


def _plugin() -> Iterator[str]:
    """In a new interpreter, which does not import convgemm itself."""
    code = "from iree.compiler.api import Session; Session().set_flags('--convgemm-strict')"
    if subprocess.run([sys.executable, "-P", "-c", code], capture_output=True).returncode:
        raise Error(
            "Python does not load it at its start, which takes convgemm.pth in site-packages: "
            "install convgemm with pip, not through PYTHONPATH"
        )
    yield "loads with iree.compiler"


def _script() -> Iterator[str]:
    folder, found = sysconfig.get_path("scripts"), shutil.which("iree-compile")
    if not found:
        yield f"is not on PATH; for it, add {folder}"
    elif subprocess.run([found, "--convgemm-strict", "--version"], capture_output=True).returncode:
        raise Error(
            f"{found} is another installation's, without the plugin: put {folder} first on PATH"
        )
    else:
        yield found


def _devices() -> Iterator[str]:
    from . import devices

    for driver in devices.DRIVERS:
        for device in devices.of_driver(driver):
            yield f"{driver}: {device.name}, --target={device.target}"
    if devices.best().target == devices.SOFTWARE:
        yield "only software Vulkan, which is slow: a GPU needs its driver"


def _convolution() -> Iterator[str]:
    import numpy as np

    from . import compile, load

    module = load(compile(_CONVOLUTION, flags=["--convgemm-strict"]))
    random = np.random.default_rng(0)
    x, w = (random.integers(-9, 10, shape).astype("f4") for shape in ((1, 18, 16), (3, 16, 16)))
    if not np.array_equal(module(x, w), sum(x[:, tap : tap + 16] @ w[tap] for tap in range(3))):
        raise Error(f"its result on {module.device.name} is wrong: update the driver, or report it")
    yield f"compiles, and is right on {module.device.name}"


def _extras() -> Iterator[str]:
    for extra, module in _EXTRAS.items():
        try:
            require_extra(extra, module, "it")
        except Error:
            yield f"{extra}: not installed; pip install 'convgemm[{extra}]'"
        else:
            yield f"{extra}: installed"
