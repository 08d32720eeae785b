description: Daily weather for many cities, one request each
kind: table
source: open_meteo
for_each:
  - {city: Lisbon, latitude: "38.72", longitude: "-9.14"}
  - {city: Mumbai, latitude: "19.08", longitude: "72.88"}
  - {city: Nairobi, latitude: "-1.29", longitude: "36.82"}
  - {city: New York, latitude: "40.71", longitude: "-74.01"}
  - {city: Reykjavík, latitude: "64.15", longitude: "-21.94"}
  - {city: São Paulo, latitude: "-23.55", longitude: "-46.63"}
  - {city: Sydney, latitude: "-33.87", longitude: "151.21"}
  - {city: Tokyo, latitude: "35.68", longitude: "139.69"}
