"""Made-up rows of many shapes. Each generator is seeded, so every process sees the same values."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from random import Random
from typing import Any

Row = dict[str, Any]

NAMES = ("Ada", "Björn", "Chen", "Dara", "Emil", "Fatima", "Gus", "Hana", "Ivo", "Zoë")
STATUSES = ("open", "paid", "shipped", "refunded")
WORDS = ("amber", "birch", "cloud", "delta", "ember", "fjord", "grove", "harbour", "island", "juniper")
AWKWARD_WORDS = ("naïve", "東京", '"quoted"', "line\nbreak", "back\\slash", "🙂")
FIRST_DAY = date(2020, 1, 1)
DAYS = [(FIRST_DAY + timedelta(offset)).isoformat() for offset in range(2000)]


def local_time(random: Random) -> str:
    day, second = divmod(random.randrange(len(DAYS) * 86_400), 86_400)
    return f"{DAYS[day]}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"


def price(random: Random) -> float:
    return random.randrange(100_000) / 100


def sentence(random: Random, length: int) -> str:
    return " ".join(random.choices(WORDS, k=length))


def flat(ids: Iterable[int]) -> Iterator[Row]:
    random = Random(1)
    for row_id in ids:
        name, word = random.choice(NAMES), random.choice(WORDS)
        yield {
            "id": row_id,
            "account_id": random.getrandbits(20),
            "name": f"{name} {word}",
            "email": f"user{row_id}@{word}.example",
            "status": random.choice(STATUSES),
            "amount": price(random),
            "quantity": random.getrandbits(4) + 1,
            "active": random.random() < 0.8,
            "created_at": local_time(random) + "Z",
            "note": random.choice(WORDS) if random.random() < 0.7 else None,
        }


def flat_of_late(ids: Iterable[int]) -> Iterator[Row]:
    for row in flat(ids):
        yield row | {"created_at": f"2026-01-01{row['created_at'][10:]}"}


def flat_with_every_tenth_edited(ids: Iterable[int]) -> Iterator[Row]:
    for row in flat(ids):
        yield row | {"status": "disputed"} if row["id"] % 10 == 0 else row


def nested(ids: Iterable[int]) -> Iterator[Row]:
    random = Random(2)
    for row_id in ids:
        yield {
            "id": row_id,
            "title": sentence(random, 5),
            "body": sentence(random, 23),
            "status": random.choice(STATUSES),
            "created_at": local_time(random) + "Z",
            "customer": {
                "id": random.getrandbits(20),
                "name": random.choice(NAMES),
                "email": f"user{row_id}@{random.choice(WORDS)}.example",
                "address": {"city": random.choice(WORDS), "street": sentence(random, 2)},
            },
            "tags": random.sample(WORDS, random.randint(1, 4)),
            "lines": [
                {
                    "sku": f"sku-{random.getrandbits(16)}",
                    "units": random.randint(1, 9),
                    "price": price(random),
                }
                for _ in range(random.randint(2, 5))
            ],
        }


def many_columns(ids: Iterable[int]) -> Iterator[Row]:
    random = Random(3)
    makers = (lambda: random.getrandbits(16), lambda: price(random), lambda: random.choice(WORDS))
    columns = {f"field_{number}": makers[number % len(makers)] for number in range(1, 500)}
    for row_id in ids:
        yield {"id": row_id} | {name: make() for name, make in columns.items()}


def sparse(ids: Iterable[int]) -> Iterator[Row]:
    """Each row has 8 of 200 fields, in any order."""
    random = Random(4)
    for row_id in ids:
        yield {"id": row_id} | {
            f"field_{number}": random.choice(WORDS) if number % 2 else random.getrandbits(16)
            for number in random.sample(range(200), 8)
        }


def drifting(ids: Iterable[int]) -> Iterator[Row]:
    """Every 1,000 rows one field appears, one turns from integer to fraction and one goes away."""
    random = Random(5)
    for row in flat(ids):
        stage = row["id"] // 1000
        yield row | {f"metric_{stage}": price(random), f"metric_{stage + 1}": random.getrandbits(16)}


def long_text(ids: Iterable[int]) -> Iterator[Row]:
    """About 20 kB a row, with escapes and several scripts."""
    random = Random(6)
    for row_id in ids:
        yield {"id": row_id, "body": " ".join(random.choices(WORDS * 3 + AWKWARD_WORDS, k=2900))}


def timestamps(ids: Iterable[int]) -> Iterator[Row]:
    random = Random(7)
    for row_id in ids:
        yield {
            "id": row_id,
            "day": random.choice(DAYS),
            "local": local_time(random),
            "utc": local_time(random) + "Z",
            "precise": f"{local_time(random)}.{random.randrange(1_000_000):06}Z",
            "zoned": local_time(random) + random.choice(("+01:00", "-08:00", "+05:30")),
        }


def forecast(latitude: str) -> Row:
    """Fourteen days in the columnar form that Open-Meteo answers with."""
    random = Random(latitude)
    days = DAYS[:14]
    return {
        "latitude": float(latitude),
        "timezone": "GMT",
        "daily": {
            "time": days,
            "temperature_2m_max": [random.randrange(100, 300) / 10 for _ in days],
            "temperature_2m_min": [random.randrange(-100, 100) / 10 for _ in days],
            "precipitation_sum": [random.randrange(200) / 10 for _ in days],
        },
    }
