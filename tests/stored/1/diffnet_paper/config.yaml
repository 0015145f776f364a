data:
  name: manifest
  root: clips/clips.csv
features:
  name: pixels
  components: 2
  region: auto
  lip_model: null
model:
  name: diffnet_paper
  paths: 20
  hidden: 4
  prior: 0.1
  rounds: 10
protocol:
  name: holdout
seed: 0
