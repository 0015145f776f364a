# Your own features, from .npy files: standardised, then projected to tell the words apart.
name: arrays
rate: 25 # frames a second
components: 64
dimensions: 16
