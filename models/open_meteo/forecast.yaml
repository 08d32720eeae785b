description: Past hourly forecasts for Berlin, one slice per UTC day
tags: [weather]
kind: partition
partition_by: date
every: day
source: open_meteo_history
config:
  latitude: "52.52"
  longitude: "13.41"
columns:
  date: DATE NOT NULL
  time: {type: TIMESTAMP NOT NULL, description: "The hour, in UTC"}
  temperature_2m: {type: DOUBLE, description: "Air temperature at 2 m, in °C"}
  precipitation: {type: DOUBLE, description: "Rain and snow in the hour before, in mm"}
  wind_speed_10m: {type: DOUBLE, description: "Wind speed at 10 m, in km/h"}
destinations: [lake]
