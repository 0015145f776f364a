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
  - levels
  - gradients
  - ridges
  - flow
  looks: 0.0
  pace: 0.0
  region: auto
  lip_model: null
model:
  name: diffnet
  paths: 20
  hidden: 14
  prior: 5.0
  rounds: 5
  leak: 0.55
  jitter: 0.07
  offset: 0.09
  motion: 0.35
  stages: 10
  speakers: 20
protocol:
  name: holdout
seed: 0
