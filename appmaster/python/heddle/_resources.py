from __future__ import annotations

import math
import re
from collections.abc import Mapping

from .wire import Resources

_MEBIBYTE = 1 << 20


def resources(
    cpus: float = 1, memory: int | str = "256M", gpus: int = 0, named: Mapping[str, int] | None = None
) -> Resources:
    """A container's size. `memory` is a number of bytes, or text such as "512M" or "2G"."""
    counts = {name: count for name, count in {"gpu": gpus, **(named or {})}.items() if count != 0}
    if not 0 <= cpus < math.inf:
        raise ValueError(f"{cpus!r} is not a number of cores. Write it like 2 or 0.5.")
    if not all(isinstance(count, int) and count > 0 for count in counts.values()):
        raise ValueError(f"devices and named resources come in whole numbers, unlike {counts}.")
    return Resources(round(cpus * 1000), _parse_memory(memory), counts)


def _parse_memory(memory: int | str) -> int:
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?b?\s*", str(memory).lower())
    if not found:
        raise ValueError(f"{memory!r} is not a size. Write it like '512M' or '2G'.")
    size = round(float(found[1]) * (1 << 10 * " kmgt".index(found[2] or " ")))
    if size < _MEBIBYTE:
        raise ValueError(f"{memory!r} is less than 1M of memory. Give a unit, as in '512M' or '2G'.")
    return size
