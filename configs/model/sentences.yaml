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
  context: 3 # frames on either side of the one that an MLP scores
  spacing: 3 # between those frames
  dropout: 0.15
  noise: 0.3 # added to an MLP's standardised inputs in training
  offset: 0.3 # more such noise, which is alike in all the frames that it sees at once
  weight_decay: 0.2
  epochs: 6
  anneal: true # the learning rate falls to zero. false: held-out sentences may stop training early
auto_features:
  pictures: lips
  sound: acoustic
