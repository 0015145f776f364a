# Principal components of 24 x 16 pixels of the mouth, with the first paper's deltas.
name: pixels
components: 20
