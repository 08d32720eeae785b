def forecast(save, url, latitude, city, longitude="18.07", past_days="7"):
    """The example's weather connector, with the address as a parameter."""
    resp = http.get(url, params={
        "latitude": latitude,
        "longitude": longitude,
        "past_days": past_days,
        "timezone": "auto",
        "daily": "temperature_2m_max,temperature_2m_min,precipitation_sum",
    }, retry=3)
    if not resp.ok:
        fail("The API answered " + str(resp.status_code))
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
