# The second paper's hybrid: left-right words whose states an MLP scores, trained by realignment.
name: hmm_mlp
states: 10
frames: 12 # that every clip is resampled to
motion: 0.35 # the share of time that is measured by movement, not in seconds
scale: 0.3 # on the frames' scores, because neighbouring frames are not independent
hidden: 128
context: 1 # neighbours that the MLP sees on each side of a frame
spacing: 2 # frames between them
dropout: 0.0
noise: 0.4 # added to the standardised inputs in training
epochs: 4 # at most, for each alignment; held-out clips may stop it sooner
realignments: 1
