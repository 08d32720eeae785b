"""What every peer's program has in common: the same requests, and the same work on each row."""

DATABASE = "peer.duckdb"
NO_DOWNLOADS = {"autoinstall_known_extensions": False}
CONCURRENCY = 32


def cities(count):
    """Table name to latitude."""
    return {f"city_{number}": f"{number / 4 + 0.25:.2f}" for number in range(count)}


def forecast_params(latitude):
    return {
        "latitude": latitude,
        "longitude": "18.07",
        "past_days": "7",
        "timezone": "auto",
        "daily": "temperature_2m_max,temperature_2m_min,precipitation_sum",
    }


def forecast_rows(body, city):
    daily = body["daily"]
    return [
        {
            "date": day,
            "temp_max_c": daily["temperature_2m_max"][index],
            "temp_min_c": daily["temperature_2m_min"][index],
            "precip_mm": daily["precipitation_sum"][index],
            "city": city,
        }
        for index, day in enumerate(daily["time"])
    ]


def reshape(row):
    return {
        "order_id": row["id"],
        "account_id": row["account_id"],
        "customer": row["name"].upper(),
        "email": row["email"],
        "is_paid": row["status"] == "paid",
        "quantity": row["quantity"],
        "total": row["amount"] * row["quantity"],
        "active": row["active"],
        "day": row["created_at"][:10],
        "note": row["note"] or "",
    }


def pages(get_json, url, job):
    """Follow the cursor, and yield each page's rows."""
    params = {}
    while True:
        body = get_json(url, params)
        yield [reshape(row) for row in body["data"]] if job == "reshape" else body["data"]
        if body["next_cursor"] is None:
            return
        params = {"cursor": body["next_cursor"]}


def dispatch(arguments, load_forecasts, load_pages):
    """Run `forecasts URL COUNT`, `flat URL`, `nested URL` or `reshape URL`."""
    job, url, *rest = arguments
    if job == "forecasts":
        load_forecasts(url, cities(int(rest[0])))
    else:
        load_pages(url, job)
