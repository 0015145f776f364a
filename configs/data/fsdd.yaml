# The Free Spoken Digit Dataset: any folder above its recordings.
name: fsdd
root: ???
