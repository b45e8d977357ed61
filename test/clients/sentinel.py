"""Prints IDs for ever, through redis-py's Sentinel mode. Arguments: a password, and the sentinels."""
import sys
import time

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

password, *addresses = sys.argv[1:]
hosts = [(host, int(port)) for host, port in (address.split(":") for address in addresses)]
options = dict(password=password, socket_timeout=0.5, socket_connect_timeout=0.5, retry=Retry(NoBackoff(), 0))
client = redis.Sentinel(hosts, sentinel_kwargs=options, **options).master_for("nextid")

while True:
    try:
        print(client.execute_command("NEXTID").decode(), flush=True)
    except redis.RedisError as error:
        print("error:", error, flush=True)
    time.sleep(0.05)
