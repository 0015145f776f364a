# @package _global_
# model=diffnet_deep with a larger encoder and more steps, for a GPU.
defaults:
  - diffnet_deep
  - _self_
model:
  frames: 16
  height: 30
  channels: [32, 64, 64, 128, 128]
  hidden: 14
  weight_decay: 0.5
  steps: ${if:${few_takes},300,2000}
