# Amazon EKS. Also set `store` (s3://...) and `images.registry`.
# In us-west-2, the catalogues `usgs` and `earth-search` cost only their requests.
serviceAccount:
  annotations:
    # A role that may list, read, write and delete in the store's bucket. For those two catalogues,
    # its own policy must also allow s3:GetObject and s3:ListBucket on usgs-landsat: see docs/deploy.md.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/landsat-bench
env:
  AWS_DEFAULT_REGION: us-west-2
