# For sentences: the sound's features, then the lips', aligned by timestamps.
defaults:
  - acoustic@sound
  - lips@lips
  - _self_
name: audiovisual
