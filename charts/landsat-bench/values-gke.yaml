# Google GKE. Also set `store` (gs://...) and `images.registry`.
serviceAccount:
  annotations:
    # An account with roles/storage.objectUser on the store's bucket.
    iam.gke.io/gcp-service-account: landsat-bench@my-project.iam.gserviceaccount.com
gpu:
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-l4
