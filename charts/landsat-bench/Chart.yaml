apiVersion: v2
name: landsat-bench
description: Benchmark Landsat foundation models with Argo Workflows
type: application
version: 0.1.0
appVersion: 0.1.0
