# Our best diffusion networks: a noisy clock that drives leaky observed nodes.
name: diffnet
paths: 20
hidden: 14
prior: 5.0 # on the levels that the observed nodes relax towards
rounds: 5 # of Monte Carlo EM
leak: 0.55 # of the observed nodes, for each frame of a typical clip
jitter: 0.07 # how far the clock strays over a word, as a share of it
offset: 0.09 # how far it strays at the start
motion: 0.35 # the share of time that is measured by movement, not in seconds
stages: 10 # parts of a word, each with its own strength of noise
speakers: 20 # with at most this many in training, each also gets networks of their own
