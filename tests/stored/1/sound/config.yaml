data:
  name: manifest
  root: sounds/clips.csv
features:
  name: sound
  values: 9
  dimensions: 3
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
