# Which flights out of New York in 2013 will be cancelled?
# `bandgate init DIR` writes this study and its table; `bandgate run DIR/study.yaml` runs it.
name: flight-cancellations
data: flights.parquet
label: cancelled
budget: 1%

# The latest flights are held out. Storms cancel in bursts, so the gate resamples whole days.
time: time_hour

expect:
  distance: {min: 1, not_null: true}
  humid: {min: 0, max: 100}
  origin: {values: [EWR, JFK, LGA], not_null: true}
