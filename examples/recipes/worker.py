# Usage: python3 worker.py QUEUE URL
#
# Posts each command to a service that replies {"outcome": ..., "result": ...}. Keep its timeout below the step's.
import json
import sys
from typing import Any
from urllib.request import Request, urlopen

import psycopg2


def call(url: str, command: dict[str, Any]) -> tuple[str, object]:
    headers = {"Content-Type": "application/json", "Idempotency-Key": command["idempotency_key"]}
    try:
        with urlopen(Request(url, json.dumps(command).encode(), headers), timeout=5) as response:
            reply = json.load(response)
        return reply["outcome"], reply.get("result")
    except Exception as error:  # noqa: BLE001 (whatever went wrong, it may have happened)
        return "unknown", {"error": repr(error)}


queue, url = sys.argv[1:]
connection = psycopg2.connect("")  # reads PGHOST and the like
connection.autocommit = True  # a claim must be committed before the call goes out
db = connection.cursor()
while True:
    db.execute("SELECT saga_wait(%s)", [[queue]])
    db.execute("SELECT to_jsonb(c) FROM saga_claim(%s) c", [[queue]])
    for (command,) in db.fetchall():
        outcome, result = call(url, command)
        report = [command["saga_id"], command["command"], outcome, json.dumps(result), command["attempt"]]
        db.execute("SELECT saga_advance(%s, %s, %s, %s, attempt => %s)", report)
