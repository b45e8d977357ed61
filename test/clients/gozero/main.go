// Gozero runs go-zero's Bloom filter against a server. It is a program of its own, since importing
// go-zero takes over a process's signals and log.
package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/zeromicro/go-zero/core/bloom"
	"github.com/zeromicro/go-zero/core/stores/redis"
)

const items = 100

func main() {
	for _, address := range os.Args[1:] {
		if err := check(address); err != nil {
			fmt.Println(address, err)
			os.Exit(1)
		}
	}
	fmt.Println("go-zero passed")
}

// check adds the even numbers, and wants the filter to have just those.
func check(address string) error {
	store, err := redis.NewRedis(redis.RedisConf{Host: address, Type: redis.NodeType})
	if err != nil {
		return err
	}
	filter := bloom.New(store, "go-zero", 1<<30)
	for n := 0; n < items; n += 2 {
		if err := filter.Add([]byte(strconv.Itoa(n))); err != nil {
			return err
		}
	}
	for n := range items {
		has, err := filter.Exists([]byte(strconv.Itoa(n)))
		if err != nil {
			return err
		}
		if has != (n%2 == 0) {
			return fmt.Errorf("the filter has %d: %v", n, has)
		}
	}
	return nil
}
