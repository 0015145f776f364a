# @package _global_
# HMMs behind the encoder of model=diffnet_deep, together with model=hmm.
defaults:
  - diffnet_deep
  - _self_
  - override /model@model.designed: hmm
model:
  name: hmm_deep
