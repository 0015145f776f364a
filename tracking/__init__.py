"""Lip contours from frames. `tracking.learning` trains the model that the trackers use."""

from tracking.measure import contour_error, height_of
from tracking.model import LipModel
from tracking.paper import PaperTracker, Snake, well_placed
from tracking.search import find_mouths
from tracking.sighting import SURE
from tracking.tracker import LipTracker, NoMouthError, Track
from tracking.views import View

__all__ = [
    "SURE",
    "LipModel",
    "LipTracker",
    "NoMouthError",
    "PaperTracker",
    "Snake",
    "Track",
    "View",
    "contour_error",
    "find_mouths",
    "height_of",
    "well_placed",
]
