<?php
// Prints what Laravel's RateLimiter answers. The arguments are a driver, and the ports to use in turn.

use Illuminate\Cache\{RateLimiter, RedisStore, Repository};
use Illuminate\Redis\RedisManager;

error_reporting(E_ALL & ~E_DEPRECATED); // The libraries may be older than PHP.
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';
require 'Predis/Autoloader.php';
Predis\Autoloader::register();

$caches = array_map(
    fn ($port) => new Repository(new RedisStore(new RedisManager(null, $argv[1], ['default' => ['host' => '127.0.0.1', 'port' => (int) $port]]))),
    array_slice($argv, 2),
);
$turn = 0;
$cache = function () use ($caches, &$turn) {
    return $caches[$turn++ % count($caches)];
};
$limiter = fn () => new RateLimiter($cache());

function show(string $what, Closure $call): void
{
    try {
        echo "$what: ", json_encode($call()), "\n";
    } catch (Exception $error) {
        echo "$what: ", $error->getMessage(), "\n";
    }
}

for ($i = 1; $i <= 7; $i++) {
    show("attempt $i", fn () => $limiter()->attempt('login', 5, fn () => 'ran', 3600));
    show("remaining after $i", fn () => $limiter()->remaining('login', 5));
}
show('hours to wait', fn () => round($limiter()->availableIn('login') / 3600));
show('clear', fn () => $limiter()->clear('login'));
for ($i = 1; $i <= 4; $i++) {
    show("hit $i", fn () => $limiter()->hit('login', 3600));
}
show('too many', fn () => $limiter()->tooManyAttempts('login', 5));
show('decrement', fn () => $cache()->decrement('login', 2));
show('attempts', fn () => $limiter()->attempts('login'));
show('put lower', fn () => $cache()->put('login', 1, 3600));
show('hit after put', fn () => $limiter()->hit('login', 3600));
