# A yes or no for each flight, judged by F1, so there is no budget.
# `bandgate init configs/flights` writes the table; `bandgate run configs/flights-f1` runs this.
name: flight-cancellations-f1
data: ../flights/flights.parquet
label: cancelled
time: time_hour

# F1 adds the arms cv-plug-in and surrogate to ce, lightgbm and blend.
gate:
  metric: f1
