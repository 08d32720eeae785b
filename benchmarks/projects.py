"""The files of the projects that workloads run: ours, and dbt's."""

from collections.abc import Callable
from typing import Any

import yaml
from endpoints import Keyed, Paged
from environments import BENCHMARKS
from peers import jobs
from workload import Command, Files, Setup

ITEMS = "models/raw/items.yaml"
CURSOR_PAGING = {"type": "cursor", "next": "next_cursor", "param": "cursor"}
SQL_MODEL_ROWS = 1000
SQL_MODELS_PER_LAYER = 25


def as_yaml(**settings: Any) -> str:
    return yaml.safe_dump(settings, sort_keys=False)


def project(files: Files, seed_files: Files | None = None, seed: Command | None = None) -> Setup:
    """With a `seed` command, runs start from the database that it leaves."""
    if seed is None:
        return Setup("ondatra", "ondatra.duckdb", files)
    return Setup("ondatra", "ondatra.duckdb", files, seed_files or files, (seed,))


def concurrency(requests: int) -> Files:
    return {"ondatra.yaml": as_yaml(hosts={"127.0.0.1": {"concurrency": requests}})}


def library(name: str) -> Files:
    return {f"lib/{name}.star": (BENCHMARKS / "ours" / "lib" / f"{name}.star").read_text()}


def rest(endpoint: Paged, **settings: Any) -> Files:
    config = {"url": endpoint.url, "records": "data", "paginate": CURSOR_PAGING}
    return {ITEMS: as_yaml(**settings, source="rest", config=config)}


def rest_over_tls(endpoint: Paged) -> Files:
    config = {"connection": "api", "path": f"/{endpoint.name}", "records": "data", "paginate": CURSOR_PAGING}
    return {
        "ondatra.yaml": as_yaml(connections={"api": {"base_url": "@HTTPS@", "ca": "@AUTHORITY@"}}),
        ITEMS: as_yaml(source="rest", config=config),
    }


def rest_by_key(endpoint: Keyed, key: str, **settings: Any) -> Files:
    config = {"url": endpoint.url, "params": {endpoint.parameter: key}, "records": "data"}
    return {ITEMS: as_yaml(**settings, source="rest", config=config)}


def daily_slices(endpoint: Keyed, requests: int, **settings: Any) -> Files:
    model = rest_by_key(endpoint, "{partition_date}", kind="partition", partition_by="part", every="day", **settings)
    return model | concurrency(requests)


def connector(function: str, endpoint: Paged) -> Files:
    return library("paged") | {ITEMS: as_yaml(source=f"paged.{function}", config={"url": endpoint.url})}


def forecasts(url: str, cities: dict[str, str]) -> Files:
    models = {
        f"models/raw/{city}.yaml": as_yaml(
            kind="table", source="forecast", config={"url": url, "latitude": latitude, "city": city}
        )
        for city, latitude in cities.items()
    }
    return models | library("forecast") | concurrency(jobs.CONCURRENCY)


def sql_models(count: int, reference: Callable[[str], str]) -> Files:
    """Layers of tables, in which each joins two of the layer before."""

    def select(number: int) -> str:
        layer, place = divmod(number, SQL_MODELS_PER_LAYER)
        if layer == 0:
            return f"SELECT range AS id, range * {place + 1} AS amount FROM range({SQL_MODEL_ROWS})\n"
        left, right = (
            reference(f"step_{(layer - 1) * SQL_MODELS_PER_LAYER + upstream % SQL_MODELS_PER_LAYER}")
            for upstream in (place, place + 1)
        )
        return f"SELECT id, a.amount + b.amount AS amount FROM {left} AS a JOIN {right} AS b USING (id)\n"

    return {f"models/raw/step_{number}.sql": select(number) for number in range(count)}


def our_sql_models(count: int) -> Files:
    return sql_models(count, "raw.{}".format)


def dbt_sql_models(count: int) -> Files:
    output = {
        "type": "duckdb",
        "path": jobs.DATABASE,
        "schema": "raw",
        "threads": 2,
        "config_options": jobs.NO_DOWNLOADS,
    }
    return sql_models(count, lambda name: "{{ ref('" + name + "') }}") | {
        "dbt_project.yml": as_yaml(name="bench", profile="bench", models={"+materialized": "table"}),
        "profiles.yml": as_yaml(bench={"target": "local", "outputs": {"local": output}}),
    }
