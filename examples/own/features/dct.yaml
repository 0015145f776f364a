_target_: dct.DCT
order: 8
dimensions: 16
region: auto
