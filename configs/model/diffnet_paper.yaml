# @package _global_
# The first paper's networks to the letter: σ = 1, frames 1/30 s apart, hidden nodes started at 1.
model:
  name: diffnet_paper
  paths: 20
  hidden: 4 # the paper gives neither this nor the prior
  prior: 0.1 # α of eq. 18
  rounds: 10 # of Monte Carlo EM
auto_features:
  pictures: pixels
