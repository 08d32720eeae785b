def reshaped(save, url, page=None):
    """Does to each row what reshape() in peers/jobs.py does."""
    body = http.get(url, params={"cursor": page}).json
    for row in body["data"]:
        save.row({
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
        })
    return body["next_cursor"]

def as_rows(save, url, page=None):
    body = http.get(url, params={"cursor": page}).json
    save.rows(body["data"])
    return body["next_cursor"]

def as_columns(save, url, page=None):
    body = http.get(url, params={"cursor": page}).json
    save.columns(body["data"])
    return body["next_cursor"]
