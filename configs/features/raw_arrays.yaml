# Your own features, from .npy files, only standardised: model=diffnet_series projects them itself.
defaults:
  - arrays
  - _self_
raw: true
