import json, sys, urllib.request, psycopg2

queue, url = sys.argv[1:]
connection = psycopg2.connect("")  # reads PGHOST and the like
connection.autocommit = True  # a claim must be committed before the call goes out
db = connection.cursor()
while True:
    db.execute("SELECT saga_wait(%s)", [[queue]])
    db.execute("SELECT to_jsonb(c) FROM saga_claim(%s) c", [[queue]])
    for (command,) in db.fetchall():
        headers = {"Content-Type": "application/json", "Idempotency-Key": command["idempotency_key"]}
        request = urllib.request.Request(url, json.dumps(command).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=5) as response:
                reply = json.load(response)
            outcome, result = reply["outcome"], reply.get("result")
        except Exception as error:  # it may have happened all the same
            outcome, result = "unknown", {"error": repr(error)}
        db.execute("SELECT saga_advance(%s, %s, %s, %s, attempt => %s)",
                   [command["saga_id"], command["command"], outcome, json.dumps(result), command["attempt"]])
