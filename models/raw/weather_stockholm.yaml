kind: table
source: open_meteo
config:
  latitude: "59.33"
  longitude: "18.07"
  city: Stockholm
