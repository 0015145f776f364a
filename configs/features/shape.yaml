# The first paper's 22 shape features: components of the lips' contours, their scale, and deltas.
name: contours
shape: 10
intensity: 0
relative: true # to each clip's mean, so that looks and camera drop out; the paper's are not
lip_model: null
