# The first paper's 62 features: the shape, and components of the grey profiles across the contours.
defaults:
  - shape
  - _self_
intensity: 20
