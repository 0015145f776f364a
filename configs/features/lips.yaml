# For sentences: principal components of the mouth's grey levels, 100 frames a second.
name: lips
height: 24
width: 32
components: 32
deltas: false
interpolation: linear # or manifold
region: auto # frame: clips show just a mouth. steadied or contour: track it
lip_model: null # a file from `lipread train-lips`; null: the one that comes with the package
