_target_: gru.GRU
size: 64
steps: 400
