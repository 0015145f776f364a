# Talking mouths rendered from a seed. Synthetic: it shows that the code runs, not how well.
name: demo
seed: 0
root: null # only so that a root given without data= is refused clearly
