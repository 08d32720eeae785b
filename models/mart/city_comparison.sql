-- @kind: table
-- @description: Four cities compared over the days that all of them have

WITH weather AS (
    FROM raw.weather_stockholm
    UNION ALL BY NAME FROM raw.weather_london
    UNION ALL BY NAME FROM raw.weather_berlin
    UNION ALL BY NAME FROM raw.weather_custom
),

-- Paris reaches further back than the others.
shared_days AS (
    FROM weather
    QUALIFY count(*) OVER (PARTITION BY date) = (SELECT count(DISTINCT city) FROM weather)
)

-- Decimals add up exactly; a sum of floats depends on the order of the rows.
SELECT
    city,
    count(*) AS days,
    round(avg(temp_max_c::DECIMAL), 1) AS avg_high_c,
    round(avg(temp_min_c::DECIMAL), 1) AS avg_low_c,
    round(sum(precip_mm), 1) AS precip_mm,
    count(*) FILTER (precip_mm >= 1) AS wet_days
FROM shared_days
GROUP BY city
ORDER BY avg_high_c DESC, city
