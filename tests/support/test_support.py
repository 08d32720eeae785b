"""The fixtures, tried with plain httpx: other tests are only as right as these are."""

import re
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import repeat

import duckdb
import httpx
import pytest

from support import DROP, Reply, Server, drip, in_turn

FORECAST = "https://api.open-meteo.com/v1/forecast"
HISTORY = "https://historical-forecast-api.open-meteo.com/v1/forecast"
BERLIN = {"latitude": "52.52", "longitude": "13.41"}


def test_project_reads_its_database_in_utc(project):
    with duckdb.connect(project.path / "ondatra.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-01-15 12:00+02:00' AS seen")
    assert project.rows("FROM t") == [(datetime(2026, 1, 15, 10, tzinfo=UTC),)]
    assert project.types("t") == {"seen": "TIMESTAMP WITH TIME ZONE"}


def test_server_logs_requests_on_one_connection(server):
    server.route("/tickets/{id}", lambda request: request.path_params)
    with httpx.Client(base_url=server.url) as client:
        assert client.post("/tickets/a%2Fb?x=1&y=2&y=3", json=[1]).json() == {"id": "a/b"}
        assert client.get("/other").status_code == 404
    first = server.requests[0]
    assert (first.method, first.query, first.json) == ("POST", {"x": "1", "y": ["2", "3"]}, [1])
    assert (server.connections, server.peak_concurrency) == (1, 1)


@pytest.mark.parametrize(
    "answer",
    [DROP, Reply(body=drip(["[1,", DROP])), Reply(200, {"Content-Length": 9, "Connection": "close"}, "[1,")],
)
def test_server_breaks_a_reply_and_recovers(server, answer):
    url = server.route("/", in_turn(answer, Reply(body=drip([b"Malm\xc3", b"\xb6"]))))
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.get(url)
    assert httpx.get(url).text == "Malmö"


def test_server_stops_in_the_middle_of_an_endless_body(server):
    with httpx.stream("GET", server.route("/", drip(repeat(" "), 0.01))) as response:
        server.close()
        with pytest.raises(httpx.TransportError):
            response.read()


def test_server_counts_concurrency(server):
    everyone = threading.Barrier(8)
    url = server.route("/", lambda request: everyone.wait(30))
    with httpx.Client(timeout=30) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(client.get, [url] * 80))
    assert server.peak_concurrency == 8


def test_server_raises_a_handlers_error():
    with pytest.raises(KeyError), Server() as server:
        httpx.get(server.route("/", lambda request: request.query["absent"]))


def test_mutual_tls_needs_the_client_certificate(make_server, certificates):
    url = make_server(mutual_tls=True).route("/", [1])
    context = ssl.create_default_context(cafile=certificates.ca)
    with pytest.raises(httpx.TransportError):
        httpx.get(url, verify=context)
    context.load_cert_chain(certificates.client_cert, certificates.client_key)
    assert httpx.get(url, verify=context).json() == [1]


def test_proxy_tunnels_only_chosen_hosts(proxy, proxy_env):
    proxy.serve("chosen.example").route("/", [1])
    assert httpx.get("https://chosen.example/").json() == [1]
    with pytest.raises(httpx.ProxyError):
        httpx.get("https://other.example/")
    assert proxy.refused == ["other.example:443"]


def test_open_meteo_hosts_agree_and_days_sum_up_hours(open_meteo):
    open_meteo.today = "2026-01-16"
    wanted = BERLIN | {"timezone": "auto", "daily": "temperature_2m_max,precipitation_sum", "past_days": 7}
    response = httpx.get(FORECAST, params=wanted)
    assert re.search(r'"precipitation_sum":\[(\d+\.\d\d,){13}\d+\.\d\d\]', response.text)
    daily = response.json()["daily"]
    assert (daily["time"][0], daily["time"][-1]) == ("2026-01-09", "2026-01-22")
    history = httpx.get(HISTORY, params=wanted | {"hourly": "temperature_2m"}).json()
    assert history["daily"] == {name: values[:8] for name, values in daily.items()}
    assert max(history["hourly"]["temperature_2m"][:24]) == daily["temperature_2m_max"][0]


def test_open_meteo_starts_from_the_local_date(open_meteo):
    open_meteo.now = datetime(2026, 1, 15, 20, tzinfo=UTC)
    wanted = {"latitude": "37.57,52.52", "longitude": "126.98,13.41", "timezone": "auto"}
    seoul, berlin = httpx.get(FORECAST, params=wanted | {"hourly": "relative_humidity_2m"}).json()
    assert (seoul["hourly"]["time"][0], seoul["timezone_abbreviation"]) == ("2026-01-16T00:00", "GMT+9")
    assert (berlin["hourly"]["time"][0], berlin["location_id"]) == ("2026-01-15T00:00", 1)


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"latitude": 95}, "Latitude must be in range of -90 to 90°. Given: 95.0."),
        ({"latitude": "52,52"}, "must have the same number of elements"),
        ({"daily": "rainbows"}, "ForecastVariableDaily from invalid String value rainbows"),
        ({"timezone": "Europe"}, "Invalid timezone"),
        ({"past_days": 100}, "Allowed range 0 to 93. Given 100."),
        ({"start_date": "2026-01-15T00:00", "end_date": "2026-01-15"}, "Invalid date format"),
        ({"start_date": "2020-01-01", "end_date": "2020-01-01"}, "out of allowed range"),
    ],
)
def test_open_meteo_refuses(open_meteo, wrong, reason):
    response = httpx.get(FORECAST, params=BERLIN | wrong)
    assert response.status_code == 400
    assert reason in response.json()["reason"]


def test_open_meteo_throttles(open_meteo):
    open_meteo.quotas["day"] = 0
    response = httpx.get(FORECAST, params=BERLIN)
    assert (response.status_code, response.json()["reason"][:5]) == (429, "Daily")


def test_datasette_pages_through_every_airport(datasette):
    rows, url = [], f"{datasette.airports_url}?_shape=objects&_size=1000"
    while url:
        page = httpx.get(url).json()
        rows, url = rows + page["rows"], page["next_url"]
    assert len(rows) == 3376
    assert rows == datasette.airports


def test_httpbin_checks_a_digest(httpbin):
    assert httpx.get(f"{httpbin.url}/digest-auth/auth/me/word", auth=httpx.DigestAuth("me", "word")).is_success


def test_oauth_tokens_expire(oauth):
    form = {"grant_type": "client_credentials", "client_id": oauth.client_id}
    assert httpx.post(oauth.token_url, data=form | {"client_secret": "wrong"}).status_code == 401
    token = httpx.post(oauth.token_url, data=form | {"client_secret": oauth.client_secret}).json()
    bearer = {"Authorization": f"Bearer {token['access_token']}"}
    assert httpx.get(oauth.items_url, headers=bearer).json() == {"data": oauth.items[:10], "next": 10}
    oauth.expire_access_tokens()
    assert httpx.get(oauth.items_url, headers=bearer).status_code == 401


def test_oauth_refresh_tokens_work_once(oauth):
    def refresh(token):
        form = {"grant_type": "refresh_token", "refresh_token": token}
        return httpx.post(oauth.token_url, data=form, auth=(oauth.client_id, oauth.client_secret)).json()

    oauth.expires_in = 0
    first = oauth.new_refresh_token()
    rotated = refresh(first)["refresh_token"]
    assert refresh(first)["error"] == "invalid_grant"
    bearer = {"Authorization": f"Bearer {refresh(rotated)['access_token']}"}
    assert httpx.get(oauth.items_url, headers=bearer).status_code == 401
    assert (oauth.renewals, oauth.refusals) == (1, ["invalid_grant"])
