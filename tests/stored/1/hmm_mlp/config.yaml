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
  name: hmm_mlp
  states: 10
  frames: 12
  motion: 0.35
  scale: 0.3
  hidden: 8
  context: 1
  spacing: 2
  dropout: 0.0
  noise: 0.4
  epochs: 4
  realignments: 1
protocol:
  name: holdout
seed: 0
