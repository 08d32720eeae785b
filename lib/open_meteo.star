# Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0.
# The free API is for non-commercial use only.

def open_meteo(save, latitude="59.33", longitude="18.07", city="Stockholm", past_days="7"):
    """One row per day for one city: the past days, then a week of forecast."""
    resp = http.get(
        "https://api.open-meteo.com/v1/forecast",
        params={
            "latitude": latitude,
            "longitude": longitude,
            "past_days": past_days,
            "timezone": "auto",
            "daily": "temperature_2m_max,temperature_2m_min,precipitation_sum",
        },
        retry=3,
    )
    if not resp.ok:
        fail("Open-Meteo answered " + str(resp.status_code) + ": " + resp.text)

    daily = resp.json["daily"]
    for i in range(len(daily["time"])):
        save.row({
            "date": daily["time"][i],
            "temp_max_c": daily["temperature_2m_max"][i],
            "temp_min_c": daily["temperature_2m_min"][i],
            "precip_mm": daily["precipitation_sum"][i],
            "city": city,
        })

    print("Fetched " + str(save.count()) + " days for " + city)
