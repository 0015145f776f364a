# Talking mouths rendered from a seed. Synthetic: it shows that the code runs, not how well.
name: demo
seed: 0
