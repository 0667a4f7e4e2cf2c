"""Workers on a Ray cluster."""

import logging
import socket
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import TuningError
from .workers import Worker, execute

_CONNECT_SECONDS = 10


def connect(address: str, driver: str, jobs: int | None) -> tuple[list[Worker], list[Worker]]:
    """Builders for the cluster's free CPUs, and a measurer for each GPU that it can address."""
    try:
        where = urlsplit(address if "//" in address else f"//{address}")
        if where.port:  # Ray itself would retry for minutes.
            socket.create_connection((where.hostname, where.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise TuningError(f"cannot reach Ray at {address}: {error}") from None
    measurers: list[Worker] = []
    for node in ray.nodes():
        gpus = int(node["Resources"].get("GPU", 0)) if node["Alive"] else 0
        # Ray cannot hide a GPU from Vulkan, so a node's measurers would all open the same one.
        for share in [gpus] if gpus and driver == "vulkan" else [1] * gpus:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            measurers.append(RayWorker(num_cpus=0, num_gpus=share, scheduling_strategy=there))
    cpus = int(ray.available_resources().get("CPU", 0))
    if not measurers or not cpus:
        raise TuningError(f"the Ray cluster at {address} needs a GPU and a free CPU")
    return [RayWorker(num_cpus=1) for _ in range(min(jobs or cpus, cpus))], measurers


class _Actor:
    def execute(self, *call: Any) -> object:
        return execute(*call)


class RayWorker(Worker):
    def __init__(self, **resources: object) -> None:
        super().__init__()
        self._resources = resources

    def _start(self) -> None:
        self._actor = ray.remote(_Actor).options(**self._resources).remote()

    def _execute(self, *call: object) -> object:
        try:
            return ray.get(self._actor.execute.remote(*call))
        except ray.exceptions.RayActorError:
            raise EOFError from None

    def _kill(self) -> None:
        ray.kill(self._actor)
