"""Tests with outside systems have the harness, the fixtures and the checks for leftovers of test/cluster."""

import runpy
import sys
from pathlib import Path

CLUSTER_TESTS = Path(__file__).resolve().parents[1] / "cluster"

sys.path.insert(0, str(CLUSTER_TESTS))
# It cannot be imported by its name, which is this file's too.
shared = runpy.run_path(str(CLUSTER_TESTS / "conftest.py"))
globals().update({name: value for name, value in shared.items() if not name.startswith("__")})
