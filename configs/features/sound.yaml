# For single words: PLP cepstra of the sound, projected to tell the words apart.
name: sound
values: 9
dimensions: 16
