# Our best diffusion networks: a noisy clock that drives leaky observed nodes.
name: diffnet
paths: 48 # of the hidden nodes, for each view that is scored
fit_paths: 16 # the same in fitting, which gains nothing from more
hidden: ${if:${few_takes},16,14}
prior: ${if:${few_takes},0.5,5.0} # on the levels that the observed nodes relax towards
rounds: 4 # of Monte Carlo EM
leak: ${if:${few_takes},2.0,0.55} # of the observed nodes, for each frame of a typical clip
jitter: ${if:${few_takes},0.1,0.07} # how far the clock strays over a word, as a share of it
offset: ${if:${few_takes},0.12,0.09} # how far it strays at the start
motion: ${if:${few_takes},0.5,0.35} # the share of time that is measured by movement, not in seconds
stages: 10 # parts of a word, each with its own strength of noise
speakers: 20 # with at most this many in training, each also gets networks of their own
