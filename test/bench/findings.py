"""Measurements, and how they stand against their targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from common import show_time


@dataclass(frozen=True)
class Timing:
    name: str
    #: The median of the samples.
    seconds: float
    samples: list[float]

    def __str__(self) -> str:
        return f"{self.name} {show_time(self.seconds)}"


@dataclass(frozen=True)
class Finding:
    """One line of the table. `met` is None where there is no target, or nothing was measured to hold it against."""

    heddle: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def faster(heddle: Timing, peers: Sequence[Timing], times: float | None = None) -> Finding:
    """Heddle should be `times` as fast as the fastest of the peers."""
    target = f"at least {times:g}x as fast" if times else ""
    if not peers:
        return Finding(show_time(heddle.seconds), target=target)
    ratio = min(peer.seconds for peer in peers) / heddle.seconds
    met = ratio >= times if times else None
    return Finding(show_time(heddle.seconds), _listed(peers), f"{ratio:.2f}x as fast", target, met)


def within(heddle: Timing, peers: Sequence[Timing], times: float) -> Finding:
    """Heddle should take at most `times` as long as the fastest of the peers."""
    target = f"at most {times:g}x the time"
    if not peers:
        return Finding(show_time(heddle.seconds), target=target)
    ratio = heddle.seconds / min(peer.seconds for peer in peers)
    return Finding(show_time(heddle.seconds), _listed(peers), f"{ratio:.2f}x the time", target, ratio <= times)


def beside(heddle: Timing, peers: Sequence[Timing]) -> list[Finding]:
    """A line for each peer that no target names."""
    return [faster(heddle, [peer]) for peer in peers]


def _listed(peers: Sequence[Timing]) -> str:
    return ", ".join(str(peer) for peer in sorted(peers, key=lambda peer: peer.seconds))
