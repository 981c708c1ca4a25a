agglomerative:
  algorithm: agglomerative
  input: people.csv
  n_clusters: 3
balanced:
  algorithm: balanced
  input: people.csv
  n_clusters: 4
  size_max: 40
categories:
  columns:
  - height
  - spend
  - plan
  - member
  input: people.csv
  n_clusters: 3
cosine:
  input: people.csv
  metric: cosine
  n_clusters: 3
default:
  input: people.csv
divisive:
  algorithm: divisive
  input: people.csv
  n_clusters: 4
  summary_size: 20
dropped:
  input: people.csv
  missing: drop
  n_clusters: 3
  na_values:
  - '-1'
folders:
  input: by_month
  n_clusters: 3
followed:
  input: later.csv
  previous: results/categories
hartigan-wong:
  algorithm: hartigan-wong
  input: people.csv
  n_clusters: 3
interrupted:
  algorithm: lloyd
  init: first
  input: people.csv
  n_clusters: 7
  tol: 0
lloyd:
  algorithm: lloyd
  format: parquet
  input: people.csv
  n_clusters: 4
  seed: 5
macqueen:
  algorithm: macqueen
  input: people.csv
  n_clusters: 3
  scale: none
predicted:
  input: later.csv
  model: results/categories
robust:
  input: people.parquet
  n_clusters: 3
  scale: robust
  weight_column: visits
vectors:
  input: vectors.npy
  metric: cosine
  n_clusters: 3
