# The corpus's own split into train and test.
name: holdout
