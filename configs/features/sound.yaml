# For single words: PLP cepstra of the sound, projected to tell the words apart.
name: sound
values: 9
dimensions: 16
# A model for use must hear a word alike whatever quiet or hiss is around it.
floor: ${if:${for_use},28,35} # decibels below the loudest frame, beneath which all is masked
padding: ${if:${for_use},0.05,0.0} # seconds of silence added at each end, which tight clips lack
