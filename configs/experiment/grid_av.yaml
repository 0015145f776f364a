# @package _global_
# Our best reader of sentences: sound and lips, weighed by how sure each is. Give data.root=FILE.csv.
defaults:
  - override /data: manifest
  - override /features: audiovisual
  - override /model: sentences
  - override /protocol: once
