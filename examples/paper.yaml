# The paper's whole Table 2. See what it costs first: landsat-bench run examples/paper.yaml --dry-run
store: ./store
catalog: planetary-computer
protocol: paper
datasets: [eurosat-l, bigearthnet-l, lc100-l]
