defaults:
  - _self_
  - features: auto
  - model: auto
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
cache_gb: 10 # beyond this, the measurements that were used longest ago are deleted

# What model=auto and features=auto stand for, by the kind of clip.
auto_model:
  pictures: diffnet
  sound: diffnet
  array: diffnet_series
auto_features:
  pictures: appearance
  sound: sound
  array: arrays

# With features=auto, a small corpus gets other defaults. The command line still wins.
for_use: false # protocol=all sets it
few_takes: null # null: whether there are at most ten clips of each word
one_speaker:
  appearance: {copies: 14, components: 160, dimensions: 50, ridge: 1.0, looks: 8.0, pace: 1.0, unit_length: true}

hydra:
  run:
    dir: . # the run's folder is checked before anything is written to it
  sweep:
    dir: ${path:${if:${run_dir},${run_dir},runs}}
    subdir: .outcomes-${now:%Y%m%d-%H%M%S-%f}
  output_subdir: null
  callbacks:
    sweep_report:
      _target_: lipread.commands.sweep.SweepReport
  job:
    name: train
    config:
      override_dirname: # names a run's folder, where run_dir does not
        kv_sep: _
        item_sep: "-"
        exclude_keys: [run_dir, fold, device, cache_dir, cache_gb, data, data.root, model]
  help:
    template: |
      Train a recogniser, and test it on clips that it has not seen.

      usage: lipread train [GROUP=CHOICE]... [KEY=VALUE]... [--multirun]
      example: lipread train data=manifest data.root=clips.csv run_dir=runs/first

      Groups and their choices:

      $APP_CONFIG_GROUPS
      Keys and their values:

      $CONFIG
