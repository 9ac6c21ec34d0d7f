"""Where the tests and the benchmark run exports: this machine, ONNX Runtime and an emulated Cortex-M4F."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
CORTEX = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]
ARM_TOOLS = ("arm-none-eabi-gcc", "qemu-system-arm")

# Turns the FPU on, and finds how deep the self-test's stack goes by painting it first.
_BOARD = r"""
#include <stdio.h>
extern void _start(void);
int controller_selftest(void);
static void reset(void) { *(volatile unsigned *)0xE000ED88 |= 0xFu << 20; __asm__("dsb; isb"); _start(); }
__attribute__((section(".vectors"), used)) static const struct { unsigned stack; void (*reset)(void); }
vectors = {0x20400000, reset};
int main(void) {
    volatile unsigned *top, *at;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (at = top - 65536; at < top; ++at) *at = 0xDEADBEEF;
    int failed = controller_selftest();
    for (at = top - 65536; *at == 0xDEADBEEF; ++at) {}
    printf("stack %d\n", 4 * (int)(top - at));
    return failed;
}
"""


def run(*command, folder=None):
    """The output of a command that must succeed, with nothing on standard error."""
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, ""), (
        f"{command}: {done.returncode} {done.stdout}{done.stderr}"
    )
    return done.stdout


def lacking(*tools):
    """Whether to skip for want of a tool. CI must have them all."""
    return "CI" not in os.environ and not all(map(shutil.which, tools))


class Native:
    """The C in `folder`, compiled and loaded. Each `start()` is a new controller."""

    def __init__(self, folder, level="-O1", name="controller"):
        run("gcc", *STRICT, level, "-shared", "-fPIC", f"{name}.c", "-lm", "-o", f"{name}.so", folder=folder)
        self._library, self._name = ctypes.CDLL(str(Path(folder, f"{name}.so"))), name
        header = Path(folder, f"{name}.h").read_text()
        self._counts = {key: int(n) for key, n in re.findall(rf"{name.upper()}_([A-Z]+S) = (\d+)", header)}
        self._size = int(re.search(r"double memory\[(\d+)\]", header)[1])

    def start(self):
        state = np.full(self._size, np.nan)
        self._call("reset", state)

        def step(reading, applied=None):
            found = {"action": np.empty(self._counts["ACTIONS"], np.float32)}
            given = [None if each is None else np.array(each, np.float32) for each in (reading, applied)]
            found["flags"] = self._call("step", state, *given, found["action"])
            if "ESTIMATES" in self._counts:
                found["mean"], found["sd"] = np.empty((2, self._counts["ESTIMATES"]), np.float32)
                self._call("belief", state, found["mean"], found["sd"])
            if "OUTCOMES" in self._counts:
                found["probs"] = np.empty(self._counts["OUTCOMES"], np.float32)
                self._call("probs", state, found["probs"])
            return found

        return step

    def _call(self, function, *arrays):
        pointers = [None if array is None else array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
        return getattr(self._library, f"{self._name}_{function}")(*pointers)


class Runtime:
    """The same for an ONNX model."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options)

    def start(self):
        blank = {each.name: np.full(each.shape, np.nan) for each in self.session.get_inputs()}
        names, belief = [each.name for each in self.session.get_outputs()], np.zeros_like(blank["belief"])

        def step(reading, applied=None):
            applied = blank["applied"] if applied is None else np.array(applied, float)
            given = {"belief": belief, "reading": np.array(reading, float), "applied": applied}
            found = dict(zip(names, self.session.run(None, given), strict=True))
            belief[:] = found["next_belief"]
            return found | {"flags": int(found["flags"][0])}

        return step


def sanitized_selftest(folder, name="controller"):
    """The self-test's output under the address and undefined-behaviour sanitizers."""
    checks = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    run("gcc", *STRICT, *checks, f"{name}.c", f"{name}_selftest.c", "-lm", "-o", "selftest", folder=folder)
    return run("./selftest", folder=folder)


def on_cortex(folder):
    """The bytes of flash and RAM that the controller takes, once its self-test has passed under QEMU."""
    gcc = ["arm-none-eabi-gcc", *CORTEX]
    run(*gcc, *STRICT, "-c", "controller.c", "-o", "arm.o", folder=folder)
    Path(folder, "board.c").write_text(_BOARD)
    board = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-DDUALWIRE_NO_MAIN", "board.c"]
    run(*gcc, *board, "arm.o", "controller_selftest.c", "-lm", "-o", "board.elf", folder=folder)
    machine = ["-M", "mps2-an386", "-display", "none", "-serial", "none", "-monitor", "none", "-semihosting"]
    emulated = subprocess.run(
        ["qemu-system-arm", *machine, "-nic", "none", "-kernel", "board.elf"],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    stack = int(re.search(r"stack (\d+)", emulated.stdout)[1])

    alone = ["--specs=nano.specs", "-nostartfiles", "-Wl,--entry=controller_step"]
    run(*gcc, *alone, "arm.o", "-lm", "-o", "alone.elf", folder=folder)
    text, data, bss = map(
        int, run("arm-none-eabi-size", "alone.elf", folder=folder).splitlines()[1].split()[:3]
    )
    state = 8 * int(re.search(r"double memory\[(\d+)\]", Path(folder, "controller.h").read_text())[1])
    return {"flash": text + data, "ram": data + bss + state + stack}
