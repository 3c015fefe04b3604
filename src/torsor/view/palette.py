"""The colours that pictures and the viewer share: red, green and blue, from 0 to 255."""

from __future__ import annotations

from collections.abc import Sequence

Colour = tuple[int, ...]

SKY, GROUND, GROUND_EDGE, INK = (250, 250, 247), (222, 216, 204), (128, 120, 106), (45, 52, 64)
STAGE = (226, 230, 236)  # a floor that is only drawn
BODY, HEAD, STATIC, GOAL = (176, 190, 208), (240, 200, 110), (190, 186, 178), (34, 150, 90)
CONTRACTING, SLACK, EXTENDING = (30, 90, 220), (130, 130, 130), (225, 45, 35)  # a spring's control at -1, 0 and 1
CONTACT, REACTION, APPLIED, TRAIL = (222, 48, 56), (140, 70, 200), (20, 160, 90), (70, 110, 170)

# For bodies without a colour of their own, in turn. None is near the red of contacts.
SOLIDS = ((96, 146, 208), (104, 184, 176), (150, 138, 204), (140, 184, 116), (214, 160, 124), (128, 176, 222))


def from_fractions(channels: Sequence[float]) -> Colour:
    return tuple(round(255 * channel) for channel in channels)


def spring_colour(control: float) -> Colour:
    share, full = min(abs(control), 1), EXTENDING if control > 0 else CONTRACTING
    return tuple(round(a + share * (b - a)) for a, b in zip(SLACK, full, strict=True))
