-- @kind: table
-- @description: Seoul's weather, one row per day
-- @audit: count(*) = 3

WITH hourly AS (
    SELECT
        observed_date::DATE AS date,
        temperature_2m AS temp_c,
        relative_humidity_2m AS humidity_pct
    FROM seoul.src_weather_hourly
)

SELECT
    date,
    min(temp_c) AS temp_min_c,
    max(temp_c) AS temp_max_c,
    round(avg(temp_c), 1) AS temp_avg_c,
    round(avg(humidity_pct), 1) AS humidity_avg_pct
FROM hourly
GROUP BY date
ORDER BY date
