# Grey levels, edges, lines and motion of the mouth, projected to tell the words apart.
name: appearance
copies: 4  # moved, relit and trimmed copies of each clip
components: 112  # principal components, before their deltas are added
dimensions: 20  # what the discriminant projection keeps
ridge: 0.5  # how little that projection trusts the spread of the training clips
parts: [levels, gradients, ridges, flow]
looks: 0.0  # the weight of the mouth's mean picture, which misleads across speakers
pace: 0.0  # the weight of the word's duration
unit_length: false  # true: keep only the direction of each projected frame
template_weight: ${if:${for_use},2.0,0.0}  # in the scores, of the likeness to a known speaker's own takes
region: auto  # frame: clips show just a mouth. steadied: track it. auto: by what most clips show
lip_model: null  # a file from `lipread train-lips`; null: the one that comes with the package
