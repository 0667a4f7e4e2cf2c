"""The same search on a Ray cluster of one node."""

import os
import socket
import sys
import time

import pytest

from convgemm.tuning import command
from convgemm.tuning.history import History
from convgemm.tuning.workers import Failure

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for it")


@pytest.fixture
def ray(monkeypatch):
    """Runs on loopback, and talks to nothing else."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback, on Linux too.
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or other tests would starve its workers.
    import ray

    # Its API server asks which cloud this is, even with usage statistics off.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    yield ray
    ray.shutdown()


def test_a_cluster_tunes_and_replaces_a_hung_worker(ray, tasks, db, tune, monkeypatch):
    from ray.cluster_utils import Cluster

    from convgemm.tuning import cluster

    resources = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 80 << 20}
    node = Cluster(initialize_head=True, head_node_args={**resources, "include_dashboard": False})
    try:
        assert node.address.startswith("127.0.0.1:")
        monkeypatch.setattr(command, "find_tasks", lambda *_: tasks[:1])
        assert tune("--trials=1", f"--ray={node.address}") == 0
        assert History(db, tasks[0]).chosen

        worker = cluster.RayWorker(num_cpus=0, num_gpus=1)
        with pytest.raises(Failure, match="hung"):
            worker.call(time.sleep, 60, seconds=0.1)
        assert worker.call(os.getenv, "CUDA_VISIBLE_DEVICES") == "0"
    finally:
        ray.shutdown()
        node.shutdown()


def test_an_address_with_no_cluster_is_named(ray, tasks, tune, monkeypatch):
    monkeypatch.setattr(command, "find_tasks", lambda *_: tasks)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach Ray at {address}" in tune(f"--ray={address}")
