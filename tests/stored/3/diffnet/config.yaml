data:
  name: manifest
  root: arrays/clips.csv
features:
  name: arrays
  rate: 25
  components: 64
  dimensions: 3
model:
  name: diffnet
  paths: 48
  fit_paths: 16
  hidden: 4
  prior: 5.0
  rounds: 4
  leak: 0.55
  jitter: 0.07
  offset: 0.09
  motion: 0.35
  stages: 10
  speakers: 20
protocol:
  name: all
  folds: 0
  across: auto
seed: 0
