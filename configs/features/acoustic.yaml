# For sentences: PLP cepstra of the sound, 100 frames a second, trained under noise.
name: acoustic
values: 13
rasta: false # true: RASTA-PLP. false: plain PLP, less each clip's mean
copies: 5 # noisy copies of each training clip
recordings: null # a file or folder of noise for those copies, beside the noise that is generated
