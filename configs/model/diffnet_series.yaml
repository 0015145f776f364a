# @package _global_
# For any time series: model=diffnet and DiffusionClassifier, weighed on held-out training clips.
defaults:
  - diffnet@model
  - _self_
model:
  name: diffnet_series
  project: ${oc.select:features.raw,false} # whether the clocked networks need their own projection
  components: ${oc.select:features.components,64}
  dimensions: ${oc.select:features.dimensions,16}
  filters: 6144
  steps: 150
auto_features:
  array: raw_arrays
