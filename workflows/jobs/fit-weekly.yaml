# Fit once a week; label-nightly.yaml uses the newest of these results. From this folder:
#   daskcluster example data/2027-01-02/people.csv
#   daskcluster run fit-weekly.yaml --date 2027-01-02
input: data/{date}/*.csv
output: results/weekly/{date}
n_clusters: 3
