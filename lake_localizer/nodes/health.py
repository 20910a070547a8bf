"""What the localizer tells `/diagnostics`."""

import math
import time
from collections import Counter

from lake_localizer.core.estimate import Estimate
from lake_localizer.core.frame import NO_PAN, Frame
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND
from lake_localizer.nodes.inputs import NewestImage
from lake_localizer.nodes.subscriptions import Input
from lake_localizer.surveys.cures import cure_of

SILENCE_S = 3.0
DISAGREEMENT_M, DISAGREEMENT_S = 8.0, 20.0


class Health:
    def __init__(self, camera: NewestImage, sensors: dict[str, Input], map_frame: MapFrame | None) -> None:
        self._camera, self._sensors, self._map_frame = camera, sensors, map_frame
        self._last: Estimate | None = None
        self._lost: Counter[str] = Counter()
        self._latencies: list[float] = []
        self._processed, self._since, self._received_then = 0, time.monotonic(), 0
        self._distance = math.nan
        self._apart_since: int | None = None

    def note(self, frame: Frame, estimate: Estimate) -> None:
        self._last, self._processed = estimate, self._processed + 1
        self._latencies.append((time.monotonic_ns() - self._camera.arrived) / 1e6)
        self._distance = math.nan
        if not estimate.pose:
            self._lost[estimate.reason] += 1
        elif frame.fix and self._map_frame:
            self._distance = math.dist(estimate.pose[:2], map(float, self._map_frame.to_map(*frame.fix[:2])))
        if not self._distance > DISAGREEMENT_M:
            self._apart_since = None
        elif self._apart_since is None or frame.stamp < self._apart_since:
            self._apart_since = frame.stamp

    def warning(self) -> str | None:
        if unread := [each.warning for each in (self._camera.input, *self._sensors.values()) if each.warning]:
            return unread[0]
        if time.monotonic_ns() - self._camera.arrived > SILENCE_S * SECOND:
            return self._camera.explain_silence()
        if not self._last:
            return None
        if self._last.reason == NO_PAN:
            cure = "for a fixed camera set camera.fixed_pan_deg (90 is starboard)"
            return f"no pose: {NO_PAN} on {self._sensors['pan'].topic}; {cure}"
        if not self._last.pose:
            return "; ".join(filter(None, [f"lost: {self._last.reason}", cure_of(self._last.reason)]))
        if self._last.faulty:
            names = " and the ".join({"gps": "GPS"}.get(name, name) for name in self._last.faulty)
            return f"sight contradicts the {names}, which is left out"
        if self._apart_since is not None and self._last.stamp - self._apart_since > DISAGREEMENT_S * SECOND:
            return f"sight and GPS have been over {DISAGREEMENT_M:g} m apart for {DISAGREEMENT_S:g} s"
        return None

    def values(self) -> dict[str, object]:
        """Rates and latency are those since the last call."""
        seconds, latencies = time.monotonic() - self._since, self._latencies
        values = {
            "state": self._last.state if self._last else "waiting",
            "source": self._last.source if self._last else "",
            "faulty_sensors": ",".join(self._last.faulty) if self._last else "",
            "image_rate_hz": f"{(self._camera.received - self._received_then) / seconds:.1f}",
            "estimate_rate_hz": f"{len(latencies) / seconds:.1f}",
            "max_latency_ms": f"{max(latencies):.1f}" if latencies else "",
            "frames_processed": self._processed,
            "frames_dropped": self._camera.dropped,
            "distance_to_gps_m": "" if math.isnan(self._distance) else f"{self._distance:.2f}",
        }
        self._latencies, self._since, self._received_then = [], time.monotonic(), self._camera.received
        return values | {f"lost: {reason}": count for reason, count in self._lost.items()}
