package keyspace

import "github.com/nextid-project/nextid/internal/command"

const (
	// keyOverhead is about what an engine needs for a key, beyond its name and value.
	keyOverhead = 128
	// smallestValue is the least that a value counts for, so that a counter does not grow with its digits.
	smallestValue = 32
)

// sizeOf is what a key counts for against the Space. The records of the other kinds are short, and count alike.
func sizeOf(name string, record *Record) int64 {
	if !record.Exists() {
		return 0
	}
	value := smallestValue
	if record.Kind.IsInline() {
		value = max(value, len(record.Value))
	}
	return int64(keyOverhead + len(name) + value)
}

// SizeOf is about how many bytes a key takes, with all that its record stands for.
func (tx *Tx) SizeOf(name []byte, record Record) int64 {
	size := sizeOf(string(name), &record)
	if memory := tx.k.types[record.Kind].Memory; memory != nil {
		size += memory(tx, name, record)
	}
	return size
}

// checkSpace refuses changes that grow the keys beyond the Space.
func (k *Keyspace) checkSpace(changes []Change) error {
	if k.Space == 0 {
		return nil
	}
	var growth int64
	for i := range changes {
		c := &changes[i]
		growth += sizeOf(c.Name, &c.New) - sizeOf(c.Name, &c.Old)
	}
	if growth <= 0 || k.usedBytes()+growth <= k.Space {
		return nil
	}
	k.AskForRecount() // Another server may have made room.
	return command.OutOfMemory.Errorf(
		"the keys have used their %d bytes of etcd; delete some, or raise --etcd-keys-space", k.Space)
}

func (k *Keyspace) usedBytes() int64 { return max(0, k.bytes.Load()) }

// Metrics says how near keys that have a limit are to it.
func (k *Keyspace) Metrics() command.Metrics {
	if k.Space == 0 {
		return nil
	}
	used := func() float64 { return float64(k.usedBytes()) / float64(k.Space) }
	return command.Metrics{command.SpaceUsed("keys", used)}
}
