data:
  name: manifest
  root: noisy/clips.csv
features:
  name: arrays
  rate: 25
  components: 64
  dimensions: 16
  raw: true
model:
  name: diffnet_series
  paths: 48
  fit_paths: 16
  hidden: 4
  prior: 0.5
  rounds: 4
  leak: 2.0
  jitter: 0.1
  offset: 0.12
  motion: 0.5
  stages: 10
  speakers: 20
  project: true
  components: 64
  dimensions: 16
  filters: 168
  steps: 20
protocol:
  name: all
  folds: 0
  across: auto
seed: 0
