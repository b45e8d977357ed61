"""Takes redis-py's Lock through its life, against the port in the first argument."""

import sys

import redis
from redis.exceptions import LockNotOwnedError

for protocol in (2, 3):
    with redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), protocol=protocol) as client:
        first, second = client.lock("job", timeout=100), client.lock("job", timeout=0.05, sleep=0.01)
        assert first.acquire() and first.owned() and not second.acquire(blocking=False)
        assert first.extend(100) and client.ttl("job") > 100
        assert first.reacquire() and client.ttl("job") <= 100
        first.release()
        assert second.acquire(blocking=False)
        with first:  # It waits for the second to expire.
            try:
                second.release()
                raise AssertionError("an expired lock was released")
            except LockNotOwnedError:
                assert first.owned()
        assert not first.locked()
    print(f"RESP{protocol} passed")
