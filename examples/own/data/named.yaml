_target_: named.read
root: ???
suffix: .mp4
