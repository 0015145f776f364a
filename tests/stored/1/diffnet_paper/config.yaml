data:
  name: manifest
  root: clips/clips.csv
features:
  name: pixels
  components: 8
  region: auto
  lip_model: null
model:
  name: diffnet_paper
  paths: 20
  hidden: 4
  prior: 0.001
  rounds: 10
protocol:
  name: holdout
seed: 0
