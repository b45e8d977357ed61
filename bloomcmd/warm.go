package bloomcmd

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
)

// warm prepares for a pipeline of BF.ADD or BF.EXISTS, as far as it is on the first one's key.
func (b *Filters) warm(call *command.Call, requests [][][]byte, adding bool) {
	key := requests[0][1]
	object, _ := b.space.Resident(call, key)
	f, ok := object.(*filter)
	if !ok {
		return
	}
	items := make([][]byte, 0, bloom.WarmBatch)
	for _, words := range requests[:min(len(requests), bloom.WarmBatch)] {
		if len(words) == 3 && bytes.Equal(words[1], key) {
			items = append(items, words[2])
		}
	}
	f.Warm(items, adding)
}
