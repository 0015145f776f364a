"""Where things go when the user does not say."""

import os
from pathlib import Path

RUNS = Path("runs")


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "diffnet"
