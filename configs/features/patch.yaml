# The second paper's: 24 x 16 window averages placed by the contour, as principal components and deltas.
name: pixels
components: 10
region: contour
lip_model: null
