# @package _global_
# The second paper's Delta-AV system: AV with the ten lip features' deltas as well.
defaults:
  - paper_av
  - _self_
features:
  lips:
    deltas: true
