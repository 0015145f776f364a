# Oriented gradients and pixels of the mouth, projected to tell the words apart.
name: appearance
copies: 6 # shifted, scaled and trimmed copies of each clip
components: 64 # principal components, before their deltas are added
dimensions: 16 # what the discriminant projection keeps
region: auto # frame: clips show just a mouth. steadied: track it. auto: by what each clip shows
lip_model: null # a file from `lipread train-lips`; null: the one that comes with the package
