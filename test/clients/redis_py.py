"""Runs redis-py, with its default settings, against the port in the first argument."""

import sys

import redis


def check_ids(client: redis.Redis) -> None:
    ids = [int(client.execute_command("NEXTID"))]
    pipeline = client.pipeline()
    for _ in range(5000):
        pipeline.execute_command("NEXTID")
    ids += map(int, pipeline.execute())
    ids += map(int, client.execute_command("NEXTIDS", 1000))
    assert len(ids) == 6001 and ids == sorted(set(ids))
    assert client.client_getname() is None
    assert client.info()["last_usable_date"].startswith("2089")
    assert client.client_list()[0]["db"] == "0"


for protocol in (2, 3):
    with redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), protocol=protocol) as connection:
        check_ids(connection)
    print(f"RESP{protocol} passed")
