# For sentences: principal components of the mouth's grey levels, 100 frames a second.
name: lips
height: 24
width: 32
components: 48
deltas: false
copies: 5 # slightly warped copies of each training clip; with sound, no more than the sound has
interpolation: linear # or manifold
region: auto # frame: clips show just a mouth. steadied or contour: track it
lip_model: null # a file from `lipread train-lips`; null: the one that comes with the package
