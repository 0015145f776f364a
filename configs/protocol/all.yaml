# @package _global_
# One model of every clip, for use, and cross-validation to tell how well it will do.
for_use: true
protocol:
  name: all
  folds: 5 # of the cross-validation; 0 for none
  across: auto # speakers, takes, or auto: speakers if there are three or more
