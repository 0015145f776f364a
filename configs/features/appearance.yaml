# Oriented gradients and pixels of the mouth, projected to tell the words apart.
name: appearance
copies: 6 # shifted, scaled and trimmed copies of each clip
components: 64 # principal components, before their deltas are added
dimensions: 16 # what the discriminant projection keeps
