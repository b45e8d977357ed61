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
    assert [client.incr("orders"), client.incr("orders", 10), client.delete("orders")] == [1, 11, 1]
    assert client.client_getname() is None
    assert client.info()["last_usable_date"].startswith("2089")
    assert client.client_list()[0]["db"] == "0"


def check_filters(client: redis.Redis) -> None:
    bf = client.bf()
    assert bf.reserve("f", 0.001, 1000, expansion=4)
    assert [bf.add("f", "a"), *bf.madd("f", "a", "b")] == [1, 0, 1]
    assert bf.insert("g", ["a"], capacity=10, error=0.01, noScale=True) == [1]
    assert [bf.exists("f", "b"), *bf.mexists("f", "a", "c")] == [1, 1, 0]
    info = bf.info("f")
    assert bf.card("f") == 2 and (info[b"Capacity"] if isinstance(info, dict) else info.capacity) == 1000
    iterator, data = bf.scandump("f", 0)
    while iterator:
        bf.loadchunk("copy", iterator, data)
        iterator, data = bf.scandump("f", iterator)
    pipeline = client.pipeline()
    for number in range(5000):
        pipeline.bf().add("copy", number)
    assert sum(pipeline.execute()) > 4980 and bf.exists("copy", "b")
    assert client.delete(*client.scan_iter()) == 3


for protocol in (2, 3):
    with redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), protocol=protocol) as connection:
        check_ids(connection)
        check_filters(connection)
    print(f"RESP{protocol} passed")
