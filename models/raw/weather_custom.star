# @kind: table

load("lib/open_meteo.star", "open_meteo")

open_meteo(save, latitude="48.86", longitude="2.35", city="Paris", past_days="14")
