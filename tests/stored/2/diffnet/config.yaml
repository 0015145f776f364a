data:
  name: manifest
  root: clips/clips.csv
features:
  name: appearance
  copies: 6
  components: 4
  dimensions: 3
  ridge: 0.5
  parts:
  - flow
  looks: 0.0
  pace: 0.0
  unit_length: false
  template_weight: 2.0
  region: frame
  lip_model: null
model:
  name: diffnet
  paths: 20
  hidden: 16
  prior: 0.5
  rounds: 3
  leak: 2.0
  jitter: 0.1
  offset: 0.12
  motion: 0.5
  stages: 10
  speakers: 20
protocol:
  name: all
  folds: 0
  across: auto
seed: 0
