import os
import threading
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from convgemm import runtime

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests themselves run in parallel.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # And they share the GPU.
settings.register_profile(
    "seeded",
    database=None,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session", autouse=True)
def _quiet_software_vulkan():
    """An open device has threads that spin while it is idle. Let them have only spare time."""
    import support

    if support.ON_GPU:
        return
    runtime.config(support.DRIVER)
    time.sleep(0.2)
    for task in Path("/proc/self/task").iterdir():
        is_running = (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
        if is_running and int(task.name) != threading.get_native_id():
            os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))
