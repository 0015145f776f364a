# A left-right HMM with Gaussian states for each word, trained by Baum-Welch.
name: hmm
states: 14
frames: 14 # that every clip is resampled to
motion: 0.55 # the share of time that is measured by movement, not in seconds
scale: 0.3 # on the frames' scores, because neighbouring frames are not independent
memory: 0.5 # the share of each frame that is expected to carry over to the next
components: 1 # Gaussians in each state
covariance: diagonal # diagonal, full or tied
prior: 5.0 # frames' worth of pull on each variance, towards the word's typical one
rounds: 4 # of Baum-Welch
