# @package _global_
# What the second paper says is worse: Delta-AV's features, with an MLP a stream and scores added.
defaults:
  - paper_delta_av
  - _self_
model:
  fusion: scores
