#!/usr/bin/env python3
"""Computes the seal of the books through a date, from docs/seal.md alone.

    DATABASE_URL=postgres://auditor@host/daybook python3 seal.py 2026-11-30

It requires psql, reads only tables, and prints the seal. For expired days and erased details it uses the hashes stored
in the database, and prints a warning to stderr.
"""

import datetime
import decimal
import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict

# A single query reads a single snapshot. Each line is a JSON array: the day, then a statement, version or expired day.
QUERY = """
WITH expiry AS (
    SELECT coalesce(max(business_date), '-infinity') AS through FROM daybook.expired_days
),
versions AS (
    SELECT *
    FROM (
        SELECT *,
               (is_erasure, kind, voided, made_by, made_why, version - 1, business_date, statement::text, erased_hash)
               IS NOT DISTINCT FROM
               (true, 'replaced', NULL, NULL, NULL, lag(version) OVER id, lag(business_date) OVER id,
                lag(statement::text) OVER id, lag(erased_hash) OVER id) AS repeats
        FROM daybook.versions
        WINDOW id AS (PARTITION BY id ORDER BY version)
    ) AS compared
    WHERE NOT repeats
)
SELECT json_build_array(day, version, statement, sealed)
FROM expiry, (
    SELECT s.business_date AS day, s.id, 0 AS number, NULL::text[] AS version,
           ARRAY[s.id, account, currency, region, opening::text, credits::text, debits::text, closing::text,
                 details::text, erased_hash, coalesce(highest, 1)::text] AS statement,
           NULL::json AS sealed
    FROM daybook.statements AS s
    LEFT JOIN daybook.erased_ids USING (id, business_date)
    LEFT JOIN (SELECT id, max(version) AS highest FROM versions GROUP BY id) AS latest ON latest.id = s.id
    UNION ALL
    SELECT business_date, id, version,
           ARRAY[id, version::text, kind, voided, made_by,
                 to_char(made_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), made_why,
                 statement ->> 'business_date', (count(*) OVER (PARTITION BY id))::text],
           ARRAY[statement ->> 'id', statement ->> 'account', statement ->> 'currency', statement ->> 'region',
                 statement ->> 'opening', statement ->> 'credits', statement ->> 'debits', statement ->> 'closing',
                 (statement -> 'details')::text, erased_hash],
           NULL
    FROM versions
    UNION ALL
    SELECT business_date, NULL, NULL, NULL, NULL, json_build_array(totals, statements_hash, versions_hash)
    FROM daybook.sealed_days
    WHERE NOT EXISTS (
        SELECT FROM daybook.closings WHERE number > closing AND coalesce(closed_through < business_date, true)
    )
) AS everything
WHERE day <= '{through}' AND (day <= expiry.through) = (sealed IS NOT NULL)
ORDER BY day, id COLLATE "C", number
"""


def query_rows(through):
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-v", "FETCH_COUNT=1000", os.environ["DATABASE_URL"],
               "-c", "SET search_path = pg_catalog; SET row_security = off; SET client_encoding = UTF8",
               "-c", QUERY.format(through=through)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as psql:
        yield from map(json.loads, psql.stdout)
    if psql.returncode:
        sys.exit(f"psql exited with status {psql.returncode}; no seal was computed")


def encode_record(*fields):
    return b"".join(b"-," if f is None else b"%d:%s," % (len(f.encode()), f.encode()) for f in fields) + b"\n"


def hash_bytes(data):
    return hashlib.sha256(data).hexdigest()


def normalize_amount(text):
    return text.rstrip("0").rstrip(".") if text and "." in text else text


def build_statement_fields(columns):
    details = columns[9] if columns[8] in (None, "null") else hash_bytes(columns[8].encode())
    return [*columns[:4], *map(normalize_amount, columns[4:8]), details]


class Day:
    def __init__(self, date):
        self.date, self.stored = date, None
        self.statements, self.versions = hashlib.sha256(), hashlib.sha256()
        self.totals = defaultdict(lambda: [decimal.Decimal(0)] * 5)

    def add_statement(self, fields, version):
        self.stored = fields
        self.statements.update(encode_record(*fields, version))
        sums = self.totals[fields[2]]
        sums[:] = [total + decimal.Decimal(addend) for total, addend in zip(sums, [1, *fields[4:8]])]

    def add_version(self, columns, fields):
        id_, number, kind, voided, actor, made_at, reason, date, version_count = columns
        is_initial = [number, kind, voided, actor, reason, version_count] == ["1", "recorded", None, None, None, "1"]
        if not (is_initial and [id_, date, fields] == [fields[0], self.date, self.stored]):
            made_at = None if actor is None else made_at
            self.versions.update(encode_record(id_, number, kind, voided, actor, made_at, reason, date, *fields))

    def compute_hash(self):
        totals = b"".join(encode_record(currency, *(normalize_amount(f"{total:f}") for total in self.totals[currency]))
                          for currency in sorted(self.totals, key=str.encode))
        hashes = [hash_bytes(totals), self.statements.hexdigest(), self.versions.hexdigest()]
        return hash_bytes(encode_record(self.date, *hashes))


class ExpiredDay:
    def __init__(self, date, totals, statements, versions):
        sums = ["opening", "credits", "debits", "closing"]
        totals = b"".join(encode_record(t["currency"], str(t["statements"]), *(normalize_amount(t[s]) for s in sums))
                          for t in totals or [])
        self.date, self.fields = date, [date, hash_bytes(totals), statements, versions]

    def compute_hash(self):
        return hash_bytes(encode_record(*self.fields))


def compute_seal(through):
    decimal.getcontext().prec = decimal.MAX_PREC  # so that no sum is rounded
    days = []
    for date, version, statement, sealed in query_rows(through):
        if sealed:
            print(f"{date} is not checked, because it has expired", file=sys.stderr)
            days.append(ExpiredDay(date, *sealed))
            continue
        if statement[9] and not version:
            print(f"the details of {json.dumps(statement[0])} are not checked: they are erased", file=sys.stderr)
        if not days or days[-1].date != date:
            days.append(Day(date))
        if version is None:
            days[-1].add_statement(build_statement_fields(statement), statement[10])
        else:
            days[-1].add_version(version, build_statement_fields(statement))

    link = hash_bytes(encode_record("daybook seal 1"))
    for day in days:
        link = hash_bytes(encode_record(link, day.compute_hash()))
    return hash_bytes(encode_record(link, through))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(compute_seal(datetime.date.fromisoformat(sys.argv[1]).isoformat()))
