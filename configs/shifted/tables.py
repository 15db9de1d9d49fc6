"""Writes this study's tables: labelled flights from Newark and JFK, unlabeled from LaGuardia."""

from pathlib import Path

from bandgate.data.example import flights

folder, table = Path(__file__).parent, flights()
table["day"] = table.pop("time_hour").dt.strftime("%Y-%m-%d")
is_new = table["origin"] == "LGA"
table[~is_new].to_parquet(folder / "newark-jfk.parquet", index=False)
table[is_new].drop(columns="cancelled").to_parquet(folder / "laguardia.parquet", index=False)
