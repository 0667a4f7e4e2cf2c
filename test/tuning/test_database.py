"""The file, and what the compiler makes of it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import support
from convgemm.tuning.history import History
from convgemm.tuning.tasks import find_tasks, list_candidates
from convgemm_passes import database, records
from convgemm_passes.backends import EMITTERS
from convgemm_passes.model import families
from convgemm_passes.model.schedule import Plan, Schedule
from convgemm_passes.model.shared import Padding

VERSION_1 = Path(__file__).with_name("version-1.json")  # As users have it: never change it.
HEAD = '{"format": "convgemm-tuning", '


def test_version_1_is_found_by_its_keys_and_read_whole(tasks):
    document = database.read(VERSION_1)
    assert all(database.find(document, task.key)["choice"] for task in tasks)
    for record in document["records"]:
        for stored in (x["schedule"] for x in (record["choice"], *record["trials"])):
            assert _holds(records.write_schedule(records.read_schedule(stored)), stored)


def _holds(new, old):
    """Whether the two are equal, apart from fields that `old` lacks."""
    if isinstance(old, dict):
        return all(_holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return all(_holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


def test_a_schedule_keeps_its_variants_and_does_not_lean_on_defaults():
    small = Schedule("wgmma", (64, 64, 64), ((1,), (8,), (64,)), (1, 1), padding=(Padding(),))
    schedule = replace(small, smaller=(small,))
    stored = records.write_schedule(schedule)
    assert records.read_schedule(stored) == schedule
    assert (stored["splits"], stored["smaller"][0]["padding"][0]["period"]) == (1, 1)


def test_a_permission_is_in_the_key_only_where_it_matters(tasks):
    lenient = replace(tasks[0].target, allows_tf32=True, allows_winograd=True)
    keys = [records.key(task.problem, lenient) for task in tasks]
    assert [key["allows"] for key in keys] == [[], ["tf32", "winograd"]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_save_it(db, encoding):
    db.write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert database.read(db) == database.read(VERSION_1)


def test_a_rewrite_keeps_what_it_does_not_know(db, tasks):
    document = database.read(VERSION_1)
    record = database.find(document, tasks[0].key)
    for part in (document, record, record["choice"], record["trials"][0]["schedule"]):
        part["note"] = {"café": [1]}
    document["records"].append({"key": {"target": "a later one"}, "trials": []})
    db.write_text(json.dumps(document))
    History(db, tasks[0]).add(list_candidates(tasks[0], 1).default, 5.0)
    rewritten = database.read(db)
    assert database.find(rewritten, tasks[0].key)["trials"].pop()["microseconds"] == 5.0
    assert rewritten == document


def test_writers_at_once_lose_nothing(db):
    def write(number):
        with database.updating(db) as document:
            database.find(document, {"number": number})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(40)))
    assert sorted(x["key"]["number"] for x in database.read(db)["records"]) == list(range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is damaged, or is not"),
        (HEAD + '"version": 1, "rec', "is damaged, or is not"),
        ('{"version": 1, "records": []}', "is not a convgemm tuning database"),
        (HEAD + '"version": 2}', "has format version 2"),
        (HEAD + '"version": 1}', "is damaged"),
        (HEAD + '"version": 1, "records": [{"key": {}, "trials": [1]}]}', "is damaged: record 1"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(tune, db, text, cause):
    db.write_text(text)
    assert f"{db} {cause}" in tune()
    assert db.read_text() == text


def test_the_compiler_names_a_missing_file(model, db, capfd):
    with pytest.raises(AssertionError, match="the compiler failed"):
        support.build(model.read_text(), "llvmpipe", flags=[f"--convgemm-tuning-db={db}"])
    assert f"error: cannot read the tuning database {db}: No such file" in capfd.readouterr().err
    assert not db.exists()


def test_a_choice_is_emitted_as_stored_unless_it_is_illegal(model, tasks, db, capfd, monkeypatch):
    shutil.copy(VERSION_1, db)
    task, other = tasks
    fma = next(x for x in families.ranked(task.contraction, task.target) if x.family == "fma")
    unusual = replace(fma, stages=3, padding=(Padding(48, 8), Padding(48, 8)))
    plan = Plan(task.contraction, unusual, task.target)
    assert families.promote(plan).stages != 3
    assert families.pad(plan) != unusual
    default = list_candidates(other, 1).default
    History(db, task).choose(unusual, 1.0, 2.0)
    History(db, other).choose(replace(default, stages=999), 1.0, 2.0)

    emitted = []
    for family, emit in EMITTERS.items():

        def spy(plan, *rest, emit=emit):
            emitted.append(plan.schedule)
            return emit(plan, *rest)

        monkeypatch.setitem(EMITTERS, family, spy)
    support.build(model.read_text(), "llvmpipe", flags=[f"--convgemm-tuning-db={db}"])
    assert {unusual, default} <= set(emitted)
    assert f"its schedule in {db} cannot run" in capfd.readouterr().err


def test_the_tuner_sees_constants_as_the_compiler_folds_them(model, tmp_path, db, capfd):
    text = model.read_text().split("func.func @main")[0].replace("private ", "")
    bias = "  %bias = arith.constant dense_resource<bias> : tensor<32xf16>\n  %zero ="
    text = text.replace(", %bias: tensor<32xf16>", "").replace("  %zero =", bias)
    blob = "0x02000000" + "003C0040" * 16
    text += f'{{-# dialect_resources: {{builtin: {{bias: "{blob}"}}}} #-}}'
    (tmp_path / "folded.mlir").write_text(text)
    (task,) = find_tasks(tmp_path / "folded.mlir", support.target_flags("llvmpipe"))
    shutil.copy(VERSION_1, db)
    History(db, task).choose(Schedule("unheard of", (1,), (), ()), 1.0, 2.0)
    support.build(text, "llvmpipe", flags=[f"--convgemm-tuning-db={db}"])
    assert "there is no family 'unheard of'" in capfd.readouterr().err
