kind: table
source: open_meteo
config:
  latitude: "52.52"
  longitude: "13.41"
  city: Berlin
