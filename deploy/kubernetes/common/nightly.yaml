# Pods share no disk, so both paths are in object storage. Its keys go in the secret named "storage".
input: s3://your-bucket/customers/{date}/*.parquet
output: s3://your-bucket/segments/{date}
n_clusters: 6
