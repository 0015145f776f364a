# For the deep models: appearance, with the mouth's pictures kept beside it.
defaults:
  - appearance
  - _self_
name: mouths
