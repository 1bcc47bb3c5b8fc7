"""The build step: compile the kernels with the C compiler of the ziglang package.

They use nothing of Python's, so one wheel serves every Python, and any machine can build for any other:
CMFSEP_PLATFORM names the platform, and is the machine's own if it is not set. See docs/install.md.
"""

import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = Path("cmfsep/kernels")

# Zig's name for each platform, and the wheel's. Both state the oldest system that the wheel runs on.
PLATFORMS = {
    "linux-x86_64": ("x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64"),
    "linux-aarch64": ("aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64"),
    "macos-x86_64": ("x86_64-macos.11.0", "macosx_11_0_x86_64"),
    "macos-arm64": ("aarch64-macos.11.0", "macosx_11_0_arm64"),
    "win-amd64": ("x86_64-windows-gnu", "win_amd64"),
}

# Each becomes a library of its own. processor.c finds the widest that will run, and library.py loads it.
BASELINE = {"baseline": ["-mcpu=baseline"]}
X86 = BASELINE | {
    "avx2": ["-mcpu=x86_64_v3"],
    # Our rows are too short to be taken four such registers at a time, as Clang would.
    "avx512": [
        "-mcpu=x86_64_v4+avx512vnni",
        "-mprefer-vector-width=512",
        "-mllvm",
        "-force-vector-interleave=1",
    ],
}

FLAGS = [
    *("-O3", "-g0", "-fPIC", "-fvisibility=hidden", "-fomit-frame-pointer", "-fopenmp-simd"),
    # The parts of -ffast-math that let sums vectorise. The whole can flush denormals in the user's process.
    *("-fassociative-math", "-ffinite-math-only", "-ffp-contract=fast"),
    *("-fno-math-errno", "-fno-signed-zeros", "-fno-trapping-math"),
]


class Kernels(BuildHookInterface):
    def initialize(self, version, build_data):
        target, tag = chosen_platform()
        root = Path(self.root)
        self.scratch = TemporaryDirectory()
        sources, suffix = sorted((root / KERNELS).glob("*.c")), ".dll" if tag.startswith("win") else ".so"
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        for library in compile_all(sources, target, suffix, Path(self.scratch.name)):
            place = KERNELS / "compiled" / library.name
            if version == "editable":
                (root / place).parent.mkdir(exist_ok=True)
                (root / place).unlink(missing_ok=True)  # writing into it would crash whatever has it loaded
                (root / place).write_bytes(library.read_bytes())
            else:
                build_data["force_include"][str(library)] = place.as_posix()

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()


def chosen_platform():
    """Zig's target, and the wheel's tag."""
    if name := os.environ.get("CMFSEP_PLATFORM"):
        if name not in PLATFORMS:
            sys.exit(f"CMFSEP_PLATFORM is {name}; expected one of {', '.join(PLATFORMS)}")
        return PLATFORMS[name]
    # A Mac's Python may be built for two processors. The one that counts is the one that it runs on.
    name = f"macos-{platform.machine()}" if sys.platform == "darwin" else sysconfig.get_platform()
    other_libc = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
    if name in PLATFORMS and not other_libc:
        return PLATFORMS[name]
    processor = "x86_64" if name.endswith("x86_64") else "native"
    return f"{processor}-native", name.replace("-", "_").replace(".", "_")


def compile_all(sources, target, suffix, folder):
    """Yield a library for each instruction set of the target."""
    for name, instructions in (X86 if target.startswith("x86_64") else BASELINE).items():
        objects = [folder / f"{name}-{source.stem}.o" for source in sources]
        for source, compiled in zip(sources, objects, strict=True):
            cc(target, *instructions, *FLAGS, "-c", source, "-o", compiled)
        # Linked apart, or Zig would spend most of the time building its own runtime for each set.
        library = folder / f"{name}{suffix}"
        cc(target, "-mcpu=baseline", "-O2", "-s", "-shared", *objects, "-lm", "-o", library)
        yield library


def cc(target, *arguments):
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-target", target, *arguments], check=True)
