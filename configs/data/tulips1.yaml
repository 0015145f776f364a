# Tulips1: any folder above its video frames.
name: tulips1
root: ???
