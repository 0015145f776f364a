# @package _global_
# The second paper's hybrid: one MLP of one hidden layer, which sees all the features as they are.
defaults:
  - sentences
  - _self_
model:
  fusion: input
  deltas: false
  hidden: [512] # the paper gives no sizes
  context: 4
  spacing: 4
  noise: 0.2
  offset: 0.0
  weight_decay: 0.01
  epochs: 12
  anneal: false
