"""The interpreter catches what it is there to catch."""

import numpy as np
import pytest

from ptx import control, syntax
from ptx.machine import Machine
from ptx.memory import Fault

# %rd1 and %r1 are the places of a thread's own word, in the buffer and in shared memory.
KERNEL = """.entry kernel(
  .param .u64 buffer
) {
  mov.u32 %r0, %tid.x; shl.b32 %r1, %r0, 2;
  ld.param.b64 %rd0, [buffer]; mad.wide.u32 %rd1, %r0, 4, %rd0;
  BODY
  st.global.b32 [%rd1], %r2; ret;
}"""
WRITE = "st.shared.b32 [%r1], %r0;"
READ_ACROSS = "xor.b32 %r3, %r1, 128; ld.shared.b32 %r2, [%r3];"
COPY = "cp.async.ca.shared.global [%r1], [%rd1], 4, 4; cp.async.commit_group;"
READ = "ld.shared.b32 %r2, [%r1];"
WORDS = np.arange(64, dtype=np.uint32)


def run(body):
    """Two warps leave their %r2 in a buffer that held their numbers."""
    entry = syntax.entries(KERNEL.replace("BODY", body))["kernel"]
    machine = Machine(entry, 1, 64, 256, [WORDS], [])
    control.execute(entry, machine)
    return machine.memory.contents()[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.b32 %r2, [%rd1+4];", "outside every buffer"),
        ("ld.global.b32 %r2, [%rd1+-4];", "outside every buffer"),
        ("ld.global.v2.b32 {%r2, %r3}, [%rd0+4];", "misaligned"),
        ("ld.shared.b32 %r2, [%r1+4];", "outside the shared memory"),
        (WRITE + READ_ACROSS, "reads what another has written"),
        (READ_ACROSS + WRITE, "overwrites what another has read"),
        ("setp.ne.b32 %p0, %r0, 5; @%p0 bar.warp.sync -1;", "only a part of a warp"),
    ],
)
def test_a_fault_is_reported(body, message):
    with pytest.raises(Fault, match=message):
        run(body)


def test_a_barrier_lets_warps_exchange_words():
    np.testing.assert_array_equal(run(f"{WRITE} bar.sync 0; {READ_ACROSS}"), WORDS ^ 32)


@pytest.mark.parametrize("before", ["", WRITE + COPY, f"{COPY} cp.async.wait_group 1;"])
def test_shared_memory_is_nan_until_something_has_arrived(before):
    assert np.isnan(run(before + READ).view(np.float16)).all()


def test_a_copy_arrives_when_it_is_waited_for():
    np.testing.assert_array_equal(run(f"{COPY} cp.async.wait_group 0; {READ}"), WORDS)


@pytest.mark.parametrize(("kind", "factor"), [("u64", 2**64 - 3), ("s64", -3)])
def test_the_high_half_of_a_wide_product(kind, factor):
    body = f"cvt.u64.u32 %rd2, %r0; mul.hi.{kind} %rd3, %rd2, -3; cvt.u32.u64 %r2, %rd3;"
    assert run(body).tolist() == [(x * factor >> 64) % 2**32 for x in range(64)]
