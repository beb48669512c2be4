# A store of format 1, on simulated imagery. Never regenerate it.
store: store
catalog: items.json
datasets:
- name: tiny
  samples: samples.csv
  chip_size: 4
backbones:
- zonal-stats
bootstrap: 20
