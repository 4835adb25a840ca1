"""This process's place among those that mpiexec, torchrun or srun started together."""

import os
from typing import NamedTuple

# Each launcher's variables for the rank, the number of ranks, and the rank on this host.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


class Launch(NamedTuple):
    """A process that was started alone is the one rank of its launch."""

    rank: int = 0
    size: int = 1
    is_first_on_host: bool = True


def own_launch() -> Launch:
    for names in _LAUNCHERS:
        rank, size, on_host = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(size) > max(1, int(rank)):
            return Launch(int(rank), int(size), (on_host or rank) == "0")
    return Launch()
