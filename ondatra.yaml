connections:
  open_meteo:
    base_url: https://api.open-meteo.com

# Open-Meteo's free tier runs one request per address at a time, and allows 600 a minute.
hosts:
  api.open-meteo.com: {concurrency: 1, rate_limit: 600/minute}
  historical-forecast-api.open-meteo.com: {concurrency: 1, rate_limit: 600/minute}

destinations:
  lake: {type: csv, path: ./data}
