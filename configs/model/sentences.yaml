# @package _global_
# Connected words, by the MLP/HMM hybrid. Labels are transcripts.
model:
  name: sentences
  grammar: auto # loop, or slots such as [bin lay, blue red]. auto: slots if the transcripts show them
  heard: ${oc.select:features.sound.values,0} # the features that are sound, if lips follow them
  fusion: reliability # of sound and lips: input, scores or reliability
  states: 6 # of each word, which so lasts at least 60 ms
  deltas: true
  hidden: [256, 256]
  context: 4 # frames on either side of the one that an MLP scores
  spacing: 4 # between those frames
  dropout: 0.15
  noise: 0.2 # added to an MLP's standardised inputs in training
  epochs: 12 # at most
auto_features:
  pictures: lips
  sound: acoustic
