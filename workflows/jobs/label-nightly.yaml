# Label each day's rows with the newest result of fit-weekly.yaml, without a new fit. From this folder:
#   daskcluster example data/2027-01-03/people.csv
#   daskcluster run label-nightly.yaml --date 2027-01-03
model: results/weekly/{date}
input: data/{date}/*.csv
output: results/labels/{date}
