"""What the families with tiles in shared memory have in common."""

from ..schedule import Plan, require


def check_boxes(plan: Plan) -> None:
    problem, schedule = plan.problem, plan.schedule
    ranks = [len(space) for space in (problem.m, problem.n, problem.k)]
    require(
        [len(box) for box in schedule.boxes] == ranks,
        "the boxes do not match the GEMM's spaces",
        f"give three boxes of {ranks} sides",
    )
    for name, tiling in zip("MNK", plan.tilings, strict=True):
        require(
            tiling.per_tile > 0 and (name != "K" or tiling.size % tiling.box_volume == 0),
            f"a tile of {tiling.size} along {name} does not hold boxes of {tiling.box_volume}",
            "change the tile or the box",
        )


def check_stages(plan: Plan, stage_bytes: int, other_bytes: int, fewest: int) -> None:
    stages, target = plan.schedule.stages, plan.target
    fitting = (target.shared_bytes - other_bytes) // stage_bytes
    require(stages >= fewest, f"{stages} stages are too few", f"set stages = {fewest} or more")
    require(
        stages <= fitting,
        f"{stages} stages of {stage_bytes} bytes exceed the {target.shared_bytes} bytes "
        f"of shared memory on {target.arch}",
        f"set stages = {fitting}" if fitting >= fewest else "choose a smaller tile",
    )
