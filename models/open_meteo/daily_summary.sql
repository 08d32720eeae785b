-- @description: Each day's lowest and highest temperature in Berlin
-- @tags: [weather]
-- @kind: partition
-- @partition_by: date
-- @every: day
-- @destinations: [lake]

SELECT
    date,
    min(temperature_2m) AS temp_min_c,
    max(temperature_2m) AS temp_max_c
FROM open_meteo.forecast
WHERE date = $partition_date
GROUP BY date
