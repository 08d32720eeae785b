# Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0.
# The free API is for non-commercial use only.

def open_meteo_history(save, latitude="52.52", longitude="13.41"):
    """One row per hour of the day being run, for a model with `every: day`."""
    day = context.partition_date
    resp = http.get(
        "https://historical-forecast-api.open-meteo.com/v1/forecast",
        params={
            "latitude": latitude,
            "longitude": longitude,
            "start_date": day,
            "end_date": day,
            "hourly": "temperature_2m,precipitation,wind_speed_10m",
            # Slices are UTC days. A local zone would also relabel the hours after each clock change.
            "timezone": "GMT",
        },
    )
    if not resp.ok:
        fail("Open-Meteo answered " + str(resp.status_code) + ": " + resp.text)

    hourly = resp.json["hourly"]
    save.columns({
        "date": [hour[:10] for hour in hourly["time"]],
        "time": hourly["time"],
        "temperature_2m": hourly["temperature_2m"],
        "precipitation": hourly["precipitation"],
        "wind_speed_10m": hourly["wind_speed_10m"],
    })
