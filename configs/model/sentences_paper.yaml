# @package _global_
# The second paper's hybrid: one MLP of one hidden layer, which sees all the features as they are.
defaults:
  - sentences
  - _self_
model:
  fusion: input
  deltas: false
  hidden: [512] # the paper gives no sizes
