from landsat_bench.cli import main

main()
