defaults:
  - _self_
  - features: auto
  - model: diffnet
  - protocol: leave_one_speaker_out
  - data: demo # after the others, so that a corpus can choose their defaults
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run_dir: null # null: a folder under runs/ that is named after the settings
device: auto # auto, cpu, cuda, cuda:1, ...
fold: null # a number: train that fold alone, as one job among several
cache_dir: null # null: diffnet/ under $XDG_CACHE_HOME or ~/.cache

# What features=auto stands for, by the kind of clip.
auto_features:
  pictures: appearance
  sound: sound
  array: arrays

# With features=auto, these replace the defaults for a small corpus. The command line still wins.
one_speaker:
  appearance: {copies: 14, components: 160, dimensions: 50, ridge: 2.0, looks: 8.0, pace: 1.0}
few_takes: # at most ten clips of each word
  diffnet: {hidden: 16, prior: 0.5, rounds: 3, leak: 2.0, jitter: 0.1, offset: 0.12, motion: 0.5}

hydra:
  run:
    dir: . # the run's folder is checked before anything is written to it
  sweep:
    dir: ${lipread_sweep_dir:${run_dir}}
    subdir: .
  output_subdir: null
  job:
    name: train
  help:
    template: |
      Train a recogniser, and test it on clips that it has not seen.

      usage: lipread train [GROUP=CHOICE]... [KEY=VALUE]... [--multirun]
      example: lipread train data=manifest data.root=clips.csv run_dir=runs/first

      Groups and their choices:

      $APP_CONFIG_GROUPS
      Keys and their values:

      $CONFIG
      Quote a path with spaces, accents or brackets twice: "data.root='José/my clips (1)'"
