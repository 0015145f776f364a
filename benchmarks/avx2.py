"""Run a benchmark with Numba, torch and XLA held to AVX2, as on most laptops.

python -m benchmarks.avx2 benchmarks.diffusion --targets
"""

import os
import subprocess
import sys

ENVIRONMENT = {
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

if __name__ == "__main__":
    sys.exit(subprocess.call([sys.executable, "-m", *sys.argv[1:]], env=os.environ | ENVIRONMENT))
