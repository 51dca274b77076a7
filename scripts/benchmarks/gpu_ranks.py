"""gpu-check's stage that trains on two ranks, joined by NCCL."""

import os
import shutil
from pathlib import Path

from gpu_data import small_run
from gpu_session import Session, StageError, UnavailableError, each, refuse_warnings
from gpu_training import gap_from_cpu

MPI_FOLDERS = ["/usr/local/mpi/bin", "/usr/lib64/openmpi/bin", "/opt/hpcx/ompi/bin"]
# As variables, which every version of Open MPI takes. They ask for the least of a container.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}
NCCL_SETTINGS = ["NCCL_DEBUG=WARN", "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"]


def find_mpi(session: Session) -> tuple[str, str]:
    """Returns mpirun, and the ranks' library path."""
    module = session.build / "lib/dew/libdew-mpi.so"
    if not module.exists():
        raise UnavailableError("dew was built without MPI")
    mpirun = shutil.which("mpirun", path=":".join([os.environ["PATH"], *MPI_FOLDERS]))
    if not mpirun:
        raise UnavailableError("it needs Open MPI's mpirun")
    libraries = session.library_path()
    for path in (libraries, f"{libraries}:{Path(mpirun).resolve().parents[1] / 'lib'}"):
        listed, _ = session.run(["ldd", module], {"LD_LIBRARY_PATH": path})
        missing = [line.split()[0] for line in listed.splitlines() if "not found" in line]
        if not missing:
            return mpirun, path
    raise UnavailableError(f"it needs the MPI that dew was built with: {', '.join(missing)} is missing")


def count_gpus(session: Session) -> int:
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return len(visible.split(","))
    return sum(line.startswith("GPU ") for line in session.run(["nvidia-smi", "-L"])[0].splitlines())


def ranks(session: Session) -> str:
    mpirun, libraries = find_mpi(session)
    share_a_gpu = session.device != "cpu" and count_gpus(session) < 2

    def rank(number: int, arguments: list[object]) -> list[object]:
        variables = [f"LD_LIBRARY_PATH={libraries}", *NCCL_SETTINGS]
        if share_a_gpu:  # NCCL allows that only to ranks that it takes to be on different hosts
            variables += [f"NCCL_HOSTID=gpu-check-{number}", "NCCL_NET=Socket"]
        return ["-n", 1, "env", *variables, session.build / "bin/dew-train", *arguments]

    def compare(name: str) -> str:
        model, precision, *sharded = name.split("-")
        run = f"{name}-ranks"
        arguments = [*small_run(model, run, session.device, precision), "--rank-timeout", "90s"]
        arguments += ["--set", "mesh.fsdp=2"] if sharded else []
        launch = [mpirun, "--oversubscribe", "--bind-to", "none"]
        # Two of Open MPI's launchers that start together race to make their folder.
        (folder := session.work / f"mpi-{name}").mkdir()
        try:
            command = [*launch, *rank(0, arguments), ":", *rank(1, arguments)]
            refuse_warnings(session.run(command, MPI_SETTINGS | {"TMPDIR": str(folder)})[1])
        except StageError as error:
            if share_a_gpu and "have the same GPU" in error.output:
                raise UnavailableError("dew refuses two ranks on this machine's one GPU") from error
            raise
        if (count := session.experiment(run)["choices"]["ranks"]) != 2:
            raise StageError(f"the run had {count} rank")
        return f"{name} {gap_from_cpu(session, model, run, precision):.1e}"

    place = "the CPU" if session.device == "cpu" else "one GPU" if share_a_gpu else "two GPUs"
    gaps = ", ".join(each(compare, ["llama-fp32", "gpt2-bf16", "llama-bf16-fsdp"]))
    return f"two ranks on {place}, furthest from the loss of one on the CPU: {gaps}"
