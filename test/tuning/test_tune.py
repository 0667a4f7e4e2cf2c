"""The command, on software Vulkan."""

import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from convgemm.tuning import command, search
from convgemm.tuning.history import History
from convgemm.tuning.tasks import list_candidates
from convgemm_passes import database

SCRIPT = Path(sys.executable).with_name("convgemm")


def test_an_interrupt_keeps_what_is_finished(model, tasks, db):
    words = [SCRIPT, "tune", model, "--target=llvmpipe", f"--db={db}", "--trials=1", "--jobs=1"]
    words += ["--iree-input-type=none", "--convgemm-strict"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, **pipes) as process:
        row = next(line for line in process.stdout if "1/2" in line)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "convgemm tune: interrupted; the same command resumes\n"
    assert process.returncode == 130
    assert row.split()[-3:] == ["1.00x", "1", "ok"]
    assert History(db, tasks[0]).chosen == list_candidates(tasks[0], 1).default
    assert not History(db, tasks[1]).failures()


def test_a_search_resumes_and_never_chooses_a_failure(tasks, db, tune, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import tuning_stubs as stubs

    task = tasks[0]
    schedules = stubs.scripted(list_candidates(task, 1).default)
    monkeypatch.setattr(command, "find_tasks", lambda *_: [task])
    monkeypatch.setattr(
        search, "list_candidates", partial(stubs.list_candidates, [*schedules.values()])
    )
    for name in ("build", "prepare", "measure"):
        monkeypatch.setattr(search, name, getattr(stubs, name))

    assert tune("--trials=2") == 0
    assert History(db, task).chosen == schedules["10"]
    assert tune("--timeout=2") == 0
    history = History(db, task)
    assert history.chosen == schedules["8"]
    failures = history.failures()
    assert {name: failures[x]["status"] for name, x in schedules.items() if x in failures} == {
        "wrong": "wrong",
        "refused": "error",
        "crash in build": "crashed",
        "crash": "crashed",
        "hang": "hung",
        "wrong later": "wrong",
    }
    trials = database.find(database.read(db), task.key)["trials"]
    assert len(trials) == len(schedules) + 1  # One passed, and then failed among the best.
    total = capsys.readouterr().out.splitlines()[-2]
    assert total.split()[:5] == ["all", "uses", "20.0", "16.0", "1.25x"]

    finished = db.read_text()
    assert tune() == 0
    assert db.read_text() == finished


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        ([9.7, 9.7, 9.7, 30], "rival"),
        ([9.95, 9.95, 9.95, 9.95], "default"),
        ([5, 5, 10.1, 10.1], "default"),
    ],
)
def test_only_a_steady_gain_displaces_the_default(rival, expected):
    assert search.winner({"default": [10] * 4, "rival": rival}, "default") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "is not a file"), ("not MLIR", "cannot compile"), ("module {}", "has no convolution")],
)
def test_a_bad_model_gets_one_line(tmp_path, tune, text, cause):
    model = tmp_path / "bad.mlir"
    if text:
        model.write_text(text)
    (message,) = tune(model=model).splitlines()
    assert cause in message
    assert str(model) in message
