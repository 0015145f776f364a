# @package _global_
# The second paper's AV system: ten lip features beside the nine acoustic ones, at one MLP's input.
defaults:
  - override /data: manifest
  - override /features: audiovisual_paper
  - override /model: sentences_paper
  - override /protocol: holdout
