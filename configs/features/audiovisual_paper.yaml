# For sentences: the second paper's RASTA-PLP, and ten components of its 24 x 16 grey levels.
defaults:
  - rasta_plp@sound
  - lips@lips
  - _self_
name: audiovisual
lips:
  height: 16
  width: 24
  components: 10
  copies: 0
  region: contour
