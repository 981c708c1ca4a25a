# Cluster each day's rows. A cluster keeps its id from one date to the next. From this folder:
#   daskcluster example data/2027-01-02/people.csv
#   daskcluster run nightly.yaml --date 2027-01-02
input: data/{date}/*.csv
output: results/nightly/{date}
n_clusters: 3
fail_on_drift: true  # exit with 3 when the clusters have changed
