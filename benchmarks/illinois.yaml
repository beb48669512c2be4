# One real Landsat 8 scene with labels from USDA's Cropland Data Layer. The data is not in this
# repository: it lies beside the checkout.
store: ./store
catalog: ../../shared/data/illinois/items.json
datasets:
  - name: illinois
    samples: ../../shared/data/illinois/samples.csv
    chip_size: 22
  - name: illinois-multilabel
    samples: ../../shared/data/illinois/samples-multilabel.csv
    chip_size: 22
backbones: [zonal-stats, resnet18-imagenet, resnet50-imagenet, vit-s16-imagenet]
