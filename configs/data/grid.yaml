# @package _global_
# GRID's sentences: any folder above the speakers' folders s1, s2, ...
defaults:
  - override /features: audiovisual
  - override /model: sentences
  - override /protocol: once
data:
  name: grid
  root: ???
