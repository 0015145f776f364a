"""The `tracking` package at work on files: the shipped lip model, clips and overlays."""

from lipread.lips.clips import track_clip
from lipread.lips.store import SHIPPED_MODEL, load_lip_model, save_lip_model

__all__ = ["SHIPPED_MODEL", "load_lip_model", "save_lip_model", "track_clip"]
