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
  name: hmm
  states: 14
  frames: 14
  motion: 0.55
  scale: 0.3
  memory: 0.5
  components: 1
  covariance: diagonal
  prior: 5.0
  rounds: 4
protocol:
  name: holdout
seed: 0
