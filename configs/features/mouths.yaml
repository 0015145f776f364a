# For the deep models: appearance, with the mouth's pictures kept beside it.
defaults:
  - appearance
  - _self_
name: mouths
copies: 6 # the encoder takes most of the time, and its ensemble gains from two more
