# kind: the demo on simulated imagery, with its own S3 server and no GPU.
store: s3://landsat-bench/store
config: http://landsat-bench-archive:8000/bench.yaml
existingSecret: landsat-bench-s3
env:
  AWS_ENDPOINT_URL: http://landsat-bench-s3:8333
  AWS_EC2_METADATA_DISABLED: "true"
demo:
  enabled: true
gpu:
  enabled: false
resources:
  prepare: &small
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  acquire: *small
  seal: *small
  embed-cpu: *small
  embed-gpu: *small
  reduce: *small
