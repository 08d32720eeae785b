# A connector for a made-up shop API, which wants each request signed with a shared secret.

def orders(save, page=None, status="any", page_size=100):
    """Save one page of orders and return the next page's cursor, or None after the last."""
    body = _signed_get("/v1/orders", {"status": status, "limit": page_size, "after": page})
    save.rows(body["orders"])
    return body["next"]

def _signed_get(path, params):
    # The signature covers the query as it is sent, so encode it once, here.
    target = path + "?" + url.encode(params)
    timestamp = time.now()
    message = "\n".join(["GET", target, timestamp])
    resp = connection("shop").request(
        "GET",
        target,
        headers={
            "X-Key-Id": env.get("SHOP_KEY_ID"),
            "X-Timestamp": timestamp,
            "X-Signature": crypto.hmac(env.get("SHOP_SECRET"), message, "sha256"),
        },
    )
    if not resp.ok:
        fail("The shop answered " + str(resp.status_code) + ": " + resp.text)
    return resp.json
