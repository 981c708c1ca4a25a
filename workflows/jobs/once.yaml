# The smallest job: one file, and as many clusters as it shows. From this folder:
#   daskcluster example data/people.csv
#   daskcluster run once.yaml
input: data/people.csv
output: results/once
