"""convgemm doctor on broken installations. test/tool/test_manual.py runs it on a sound one."""

import sys

from convgemm import devices, doctor


def test_another_iree_version(shell):
    shell.use_iree_version("3.99.0")
    result = shell.run("convgemm", "doctor", status=1)
    (failure,) = (line for line in result.stdout.splitlines() if line.startswith("FAIL"))
    assert "is 3.99.0: pip install --force-reinstall iree-base-compiler==3.14.0" in failure
    assert "Traceback" not in result.stderr


def test_no_start_up_hook_another_script_and_no_device(tmp_path, monkeypatch, capsys):
    for name in ("python", "iree-compile"):  # Neither knows the plugin's flags.
        (tmp_path / name).symlink_to("/bin/false")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(devices, "of_driver", lambda _: ())
    assert "mend what is marked FAIL" in doctor.main([])
    failures = [line for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")]
    remedies = ("install convgemm with pip", "first on PATH", "mesa-vulkan-drivers")
    for failure, remedy in zip(failures, remedies, strict=True):
        assert remedy in failure
