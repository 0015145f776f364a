# @package _global_
# Diffusion networks behind a learned encoder of pixels, together with model=diffnet.
defaults:
  - /model@model.designed: diffnet
  - _self_
model:
  name: diffnet_deep
  weight: 1.5 # of the designed features' score, against the encoder's log posterior
  frames: 12 # that the encoder sees of every clip
  height: 24 # of its pictures
  channels: [32, 32, 32, 64, 64] # of its convolutions on each frame
  backbone: null # a module in their place, such as {_target_: torchvision.models.resnet18}
  context: 128 # channels of its convolution over time
  observed: 32 # nodes of each word's network
  hidden: 10
  frozen: true # false: also learn the weights of the clock, and those among the observed nodes
  steps: ${if:${few_takes},300,700}
  batch: 32 # clips in a step, over all ranks
  rate: 0.01 # of learning, at its peak; the encoder's layers take half
  weight_decay: 0.7
  views: 6 # of a clip, whose scores are averaged
auto_features:
  pictures: mouths
one_speaker:
  mouths: ${one_speaker.appearance}
