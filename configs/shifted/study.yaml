# Which model should run at LaGuardia, if only Newark and JFK have labels?
#   python configs/shifted/tables.py
#   bandgate run configs/shifted/study.yaml
name: cancellations-at-a-new-airport
data: newark-jfk.parquet
label: cancelled
budget: 2%
target: laguardia.parquet

# Storms cancel in bursts, so a day stays in one split. Whole days are held out at random, since
# the target covers the whole year and the latest days would not.
group: day

# These give the airport away: with them, no labelled flight resembles one from LaGuardia.
exclude: [origin, dest, distance]
