# The name of the WorkflowTemplate, and the start of every other object's name.
name: landsat-bench

# Defaults of the workflow's parameters, which the monthly run uses too.
# Where everything is kept: s3://bucket/prefix, gs:// or az://.
store: ""
# The URI that `landsat-bench stage` printed. Empty: the paper's whole table.
config: ""
# Comma-separated names, in place of the config's.
datasets: ""
backbones: ""

images:
  # Each image is <registry>/landsat-bench-<step>:<tag>. `make images` builds under localhost.
  registry: localhost
  # Empty: the chart's appVersion.
  tag: ""
  # A whole reference for the embed image, for models that need their own code.
  embed: ""
  pullPolicy: IfNotPresent
  # Names of Secrets that give access to the registry.
  pullSecrets: []

serviceAccount:
  # For cloud identity: see the values file of your cloud.
  annotations: {}
# Added to every pod.
podLabels: {}
# A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID or HF_TOKEN.
existingSecret: ""
# More environment variables for every step. Quote a value such as "007", "1.10" or "on", which
# YAML would otherwise change before the chart sees it.
env: {}

# How many acquisition pods may run at once, across all workflows of this release.
acquirePods: 8
# How many pods one workflow may run at once.
parallelism: 40
# A workflow fails after this long, so that a pod that fits no node blocks no later run.
deadlineHours: 72
# Where pods may run.
nodeSelector: {}
tolerations: []
# By template (prepare, acquire, seal, embed-cpu, embed-gpu, reduce): requests and limits
# that replace those of workflows/dag.py.
resources: {}

gpu:
  # false: networks run on CPUs.
  enabled: true
  # Where GPU pods may run. They always tolerate nvidia.com/gpu.
  nodeSelector: {}
  tolerations: []

monthly:
  # The Landsat 9 run is also suspended until `store` is set.
  suspend: false
  # Cron syntax, in UTC. Empty: the 17th at 03:00.
  schedule: ""

demo:
  # Also run SeaweedFS and the simulated archive, with throw-away keys. For kind only.
  enabled: false
  seaweedfsImage: chrislusf/seaweedfs:4.18
