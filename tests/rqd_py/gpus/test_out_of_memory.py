import pytest

from rqd_py.keeper.messages import Ending, Meter
from rqd_py.keeper_client import result_of


def is_recognised(tail="", outcome="failed", reason=None, claims=("x",), near_cap=False):
    meter = Meter(claims=dict.fromkeys(claims, 1000), ended_near_cap=near_cap)
    return result_of(Ending("id", outcome, 1, reason, tail, meter)).out_of_gpu_memory


@pytest.mark.parametrize(
    "line",
    [
        "Error: System is out of GPU and shared host memory",
        "Out of memory in cuMemAlloc(&device_pointer, size)",
        "Failed to retain CUDA context (Out of memory)",
        "failed with CUDA_ERROR_OUT_OF_MEMORY",
        "ERROR | [gpu] out of memory",
        "GPU0: out of memory",
        "has registered a critical error: cudaErrorMemoryAllocation",
        "CUDA error 2 on device 0",
        "Could not allocate texture buffer on device 0",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "jit_malloc(): out of memory!",
    ],
)
def test_a_renderers_words_for_a_full_card_are_recognised(line):
    assert is_recognised(f"loading\n{line}\ndone\n")


@pytest.mark.parametrize(
    "tail",
    [
        "Using GPU 0\nOut of memory",
        "ASSERT FAILED\nFailed to allocate mem",
        "current barracuda scene is out of memory",
        "gpu01 kernel: Out of memory: Killed process 7",
        "/shows/a/gpu/cache.abc: out of memory",
        "java.lang.OutOfMemoryError in GpuPicker",
        "CUDA error 209 on device 0",
        "[cuefarm] Attempt 1 on a, GPU 0: grep 'CUDA out of memory' log",
    ],
)
def test_the_hosts_memory_and_the_frames_own_command_line_are_not(tail):
    assert not is_recognised(tail)


def test_only_a_gpu_frames_failure_is_explained_and_readings_give_way_to_a_reason():
    assert not is_recognised("CUDA out of memory", outcome="stopped")
    assert not is_recognised("CUDA out of memory", claims=())
    assert is_recognised("CUDA out of memory", reason="its output is missing")
    assert is_recognised(near_cap=True)
    assert not is_recognised(near_cap=True, reason="it ran past its timeout")
