# @kind: table
# @description: Hourly weather in Seoul for the last three full days, in local time
# @columns: {observed_at: VARCHAR, observed_date: VARCHAR, temperature_2m: DOUBLE, relative_humidity_2m: BIGINT}
# @audit: count(*) = 72
# @audit: count(DISTINCT observed_date) = 3

forecast = connection("open_meteo").get(
    "/v1/forecast",
    params={
        "latitude": "37.5665",
        "longitude": "126.9780",
        "hourly": "temperature_2m,relative_humidity_2m",
        "past_days": 3,
        "forecast_days": 0,
        "timezone": "Asia/Seoul",
    },
)

hourly = forecast["hourly"]
save.columns({
    "observed_at": hourly["time"],
    "observed_date": [hour[:10] for hour in hourly["time"]],
    "temperature_2m": hourly["temperature_2m"],
    "relative_humidity_2m": hourly["relative_humidity_2m"],
})
