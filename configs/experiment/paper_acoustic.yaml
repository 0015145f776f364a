# @package _global_
# The second paper's acoustic system: nine RASTA-PLP values into one MLP, trained on clean sound.
defaults:
  - override /data: manifest
  - override /features: rasta_plp
  - override /model: sentences_paper
  - override /protocol: holdout
