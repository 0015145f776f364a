# For sentences: the second paper's nine RASTA-PLP values, with no noise in training.
name: acoustic
values: 9
rasta: true
copies: 0
recordings: null
