# A quick run on real imagery: 500 EuroSAT footprints from the Planetary Computer.
# The first run also downloads EuroSAT itself, for its footprints.
store: ./store
datasets:
  - {name: eurosat-l, limit: 500}
backbones: [zonal-stats, resnet18-imagenet, resnet18-moco]
