"""Trains a small model on the CPU, with matrix products that also call the simulated CUDA: train.py CUDART NCCL.

Each line is a command, and gets one reply:

    train STEPS            the losses of so many steps from a fixed seed
    throw                  what was caught from an operator that fails after a launch
    loop                   "looping", and trains until the next line comes
    phases PERIOD ROUNDS   how many steps ended in each quarter second of a period of Unix time, over so many periods
"""

import ctypes
import select
import sys
import time
import warnings
from ctypes import c_size_t, c_uint64, c_void_p

import torch

COMPUTE_STREAM, NCCL_STREAM = c_void_p(0x5100), c_void_p(0x5200)
FLOAT32, SUM, DEVICE_TO_HOST = 7, 0, 2

cuda, nccl = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
communicator = c_void_p()


def launch(rows: int) -> None:
    # A dim3 takes two registers: x and y, then z. Any function's symbol will do as the kernel's name.
    grid, block = c_uint64(1 << 32 | rows), c_uint64(1 << 32 | 128)
    cuda.cudaLaunchKernel(cuda.simulated_wait_for, grid, 1, block, 1, None, c_size_t(0), COMPUTE_STREAM)


def mm(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    launch(len(left))
    return torch.mm(left, right, out=torch.empty(0))


def addmm(bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor, **factors: float) -> torch.Tensor:
    launch(len(left))
    return torch.addmm(bias, left, right, out=torch.empty(0), **factors)


def all_reduce(parameter: torch.Tensor) -> None:
    nccl.ncclAllReduce(None, None, c_size_t(parameter.numel()), FLOAT32, SUM, communicator, NCCL_STREAM)


class Training:
    def __init__(self) -> None:
        torch.manual_seed(7)
        self.model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.inputs, self.targets = torch.randn(8, 16), torch.randn(8, 1)
        self.model[0].weight.register_post_accumulate_grad_hook(all_reduce)

    def step(self) -> float:
        self.optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(self.model(self.inputs), self.targets)
        loss.backward()
        self.optimizer.step()
        cuda.cudaMemcpy(None, None, c_size_t(4), DEVICE_TO_HOST)
        return loss.item()


def throw() -> str:
    try:
        torch.ones(2, 3) @ torch.ones(4, 5)
    except RuntimeError as error:
        cuda.cudaDeviceSynchronize()
        return f"caught {error}"
    return "error: nothing was thrown"


def loop(training: Training) -> str:
    print("looping", flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        training.step()
    sys.stdin.readline()
    return "ok"


def phases(training: Training, period: int, rounds: int) -> str:
    steps, start = [0] * 4 * period, (time.time() // period + 1) * period
    while (now := time.time()) < start + rounds * period:
        steps[int(now % period * 4)] += now >= start
        training.step()
    return " ".join(map(str, steps))


def obey(words: list[str]) -> str:
    training = Training()
    match words:
        case ["train", steps]:
            return " ".join(training.step().hex() for _ in range(int(steps)))
        case ["throw"]:
            return throw()
        case ["loop"]:
            return loop(training)
        case ["phases", period, rounds]:
            return phases(training, int(period), int(rounds))
    return f"error: no command {words}"


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_char * 128)]


def main() -> None:
    torch.set_num_threads(1)
    kernels = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        kernels.impl("mm", mm, "CPU")
        kernels.impl("addmm", addmm, "CPU")
    nccl.ncclCommInitRank(ctypes.byref(communicator), 4, UniqueId(b"job"), 1)
    Training()
    print("ready", flush=True)
    for line in sys.stdin:
        print(obey(line.split()), flush=True)


main()
