"""Frames from videos, folders and image files, streamed one at a time."""

from lipread.media.container import SOUND_SUFFIXES, open_media
from lipread.media.frame import MAX_FRAMES, MAX_PIXELS, MAX_SECONDS, Frame
from lipread.media.images import IMAGE_SUFFIXES, frame_files, read_images
from lipread.media.reading import expected_frames, read_frames
from lipread.media.video import VIDEO_SUFFIXES, stream_frames

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_FRAMES",
    "MAX_PIXELS",
    "MAX_SECONDS",
    "SOUND_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Frame",
    "expected_frames",
    "frame_files",
    "open_media",
    "read_frames",
    "read_images",
    "stream_frames",
]
