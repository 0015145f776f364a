data:
  name: manifest
  root: clips/clips.csv
features:
  name: contours
  shape: 3
  intensity: 0
  relative: true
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
  name: all
  folds: 0
  across: auto
seed: 0
