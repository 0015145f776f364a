"""The `tracking` package at work on files: lip models, their training data, and overlays."""

from lipread.lips.store import SHIPPED_MODEL, load_lip_model, save_lip_model

__all__ = ["SHIPPED_MODEL", "load_lip_model", "save_lip_model"]
