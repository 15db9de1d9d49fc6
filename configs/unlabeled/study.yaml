# Only a random quarter of the cancellations was reported. The rest hide among the other flights.
#   python configs/unlabeled/tables.py
#   bandgate run configs/unlabeled/study.yaml
name: unreported-cancellations
data: flights.parquet
label: reported
budget: 1%
time: time_hour

# A 0 means "not reported", which need not mean "flew".
negatives: unlabeled
# Optional: the share of the 0s that is thought to be cancelled. It narrows the true AUC.
prior: [0.5%, 3%]
