data:
  name: manifest
  root: clips/clips.csv
features:
  name: mouths
  copies: 4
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
  designed:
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
  name: diffnet_deep
  weight: 1.5
  frames: 12
  height: 24
  channels:
  - 4
  - 4
  - 4
  - 4
  - 4
  backbone: null
  context: 4
  observed: 4
  hidden: 3
  frozen: true
  steps: 20
  batch: 32
  rate: 0.01
  weight_decay: 0.7
  views: 6
protocol:
  name: all
  folds: 0
  across: auto
seed: 0
