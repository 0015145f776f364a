data:
  name: manifest
  root: sentences/clips.csv
features:
  sound:
    name: acoustic
    values: 6
    rasta: false
    copies: 1
    recordings: null
  lips:
    name: lips
    height: 6
    width: 8
    components: 4
    deltas: false
    copies: 5
    interpolation: linear
    region: auto
    lip_model: null
  name: audiovisual
model:
  name: sentences
  grammar: auto
  heard: 6
  fusion: reliability
  states: 3
  deltas: true
  hidden:
  - 24
  context: 1
  spacing: 3
  dropout: 0.15
  noise: 0.3
  offset: 0.3
  weight_decay: 0.2
  epochs: 60
  anneal: true
protocol:
  name: holdout
seed: 0
