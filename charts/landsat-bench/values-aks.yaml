# Azure AKS. Also set `store` (az://container/prefix) and `images.registry`.
# The Planetary Computer's imagery is in West Europe, so put the cluster and the store there.
serviceAccount:
  annotations:
    # An identity with Storage Blob Data Contributor on the store's container.
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
podLabels:
  azure.workload.identity/use: "true"
env:
  AZURE_STORAGE_ACCOUNT_NAME: mystorageaccount
gpu:
  tolerations:
    - {key: sku, operator: Equal, value: gpu, effect: NoSchedule}
