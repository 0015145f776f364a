# Principal components of 24 x 16 pixels of the mouth, with the first paper's deltas.
name: pixels
components: 20
region: auto # frame: clips show just a mouth. steadied: track it. auto: by what most clips show
lip_model: null # a file from `lipread train-lips`; null: the one that comes with the package
