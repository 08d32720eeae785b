kind: table
source: open_meteo
config:
  latitude: "51.51"
  longitude: "-0.13"
  city: London
