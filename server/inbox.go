package server

import "sync"

const (
	// bytesPerWord is what a word costs beyond its text: a span and a slice.
	bytesPerWord = 32
	// pooledWords is the most words that a workspace may have room for, and still be used again.
	pooledWords = 4096
	// lookAhead is the most requests that are framed at once.
	lookAhead = 128
)

// An inbox holds a connection's requests until they run. While it is empty it holds no memory.
type inbox struct {
	budget *budget
	*workspace
	charge charge

	// The backlog is input read ahead while no command could run. It is kept in
	// chunks, so it costs what it holds and never moves a running command's words.
	backlog       [][]byte
	backlogCharge charge
}

// A workspace is where requests are framed.
type workspace struct {
	framer
	buffer []byte
	taken  int // bytes of buffer that are framed

	// Requests are framed some way ahead, so that a pipeline's commands can share work.
	words    [][]byte
	requests [][][]byte
	served   int   // of requests
	err      error // what ended the framing, to report once the requests have run
}

var workspaces = sync.Pool{New: func() any { return &workspace{buffer: make([]byte, 0, smallBuffer)} }}

// add appends input. It may move the words of earlier requests.
func (in *inbox) add(data []byte) error {
	if len(in.backlog) > 0 {
		return in.addToBacklog(data)
	}
	return in.addToWorkspace(data)
}

func (in *inbox) addToWorkspace(data []byte) error {
	if in.workspace == nil {
		in.workspace = workspaces.Get().(*workspace)
	}
	if in.taken > 0 {
		in.buffer, in.taken = in.buffer[:copy(in.buffer, in.buffer[in.taken:])], 0
	}
	if size := len(in.buffer) + len(data); size > cap(in.buffer) {
		size = in.grownSize(size)
		if !in.charge.set(in.budget, size+len(in.spans)*bytesPerWord) {
			return errOverBudget
		}
		in.buffer = append(make([]byte, 0, size), in.buffer...)
	}
	in.buffer = append(in.buffer, data...)
	return nil
}

// grownSize follows the bytes that have arrived, not those that a header
// promises, until the promise is near enough to allocate once for.
func (w *workspace) grownSize(size int) int {
	if 2*size < w.needed && w.needed <= 8*size {
		return w.needed + smallBuffer
	}
	return min(2*size, usualLimits.bytes+2*smallBuffer)
}

func (in *inbox) addToBacklog(data []byte) error {
	for len(data) > 0 {
		last := len(in.backlog) - 1
		if last < 0 || len(in.backlog[last]) == smallBuffer {
			if !in.backlogCharge.set(in.budget, in.backlogSize()+smallBuffer) {
				return errOverBudget
			}
			in.backlog, last = append(in.backlog, getBuffer()), last+1
		}
		fits := min(len(data), smallBuffer-len(in.backlog[last]))
		in.backlog[last], data = append(in.backlog[last], data[:fits]...), data[fits:]
	}
	return nil
}

// backlogSize is the memory that the backlog takes, and backlogBytes the input in it.
func (in *inbox) backlogSize() int { return len(in.backlog) * smallBuffer }

func (in *inbox) backlogBytes() int {
	if len(in.backlog) == 0 {
		return 0
	}
	return in.backlogSize() - smallBuffer + len(in.backlog[len(in.backlog)-1])
}

// refill moves a chunk of the backlog into the workspace.
func (in *inbox) refill() error {
	chunk := in.backlog[0]
	defer putBuffer(chunk)
	in.backlog[0], in.backlog = nil, in.backlog[1:]
	in.backlogCharge.set(in.budget, in.backlogSize())
	return in.addToWorkspace(chunk)
}

// next returns the words of the next whole request in the workspace, or nil.
// They are valid until the requests framed with them have all been returned, and it is called again.
func (in *inbox) next(limits *requestLimits) ([][]byte, error) {
	w := in.workspace
	if w == nil {
		return nil, nil
	}
	if w.served == len(w.requests) && !w.frameAhead(limits) {
		err := w.err
		in.shrink()
		return nil, err
	}
	w.served++
	return w.requests[w.served-1], nil
}

// unframed is the input from the next request on, for a Protocol to frame.
func (in *inbox) unframed() []byte {
	if in.workspace == nil {
		return nil
	}
	return in.buffer[in.taken:]
}

// take returns a request that a Protocol has framed, as one word. A size of 0 means that it is incomplete.
func (in *inbox) take(size int) [][]byte {
	if size == 0 {
		if in.workspace != nil {
			in.shrink()
		}
		return nil
	}
	in.words = append(in.words[:0], in.buffer[in.taken:][:size:size])
	in.taken += size
	return in.words
}

// fromCurrent returns the request that next last gave, and those framed after it. A Caller's session has none.
func (in *inbox) fromCurrent() [][][]byte {
	if in.workspace == nil || in.served == 0 {
		return nil
	}
	return in.requests[in.served-1:]
}

// skip passes over requests that have run along with the current one.
func (in *inbox) skip(count int) {
	if count > 0 {
		in.served += count
	}
}

func (w *workspace) frameAhead(limits *requestLimits) (found bool) {
	w.words, w.requests, w.served = w.words[:0], w.requests[:0], 0
	most := lookAhead
	if limits == &guestLimits { // The request after AUTH has other limits.
		most = 1
	}
	for len(w.requests) < most && w.err == nil {
		request := w.buffer[w.taken:]
		size, err := w.frame(request, limits)
		if size == 0 {
			w.err = err
			break
		}
		w.taken += size
		first := len(w.words)
		for _, s := range w.spans {
			w.words = append(w.words, request[s.start:s.end:s.end])
		}
		if len(w.words) > first {
			w.requests = append(w.requests, w.words[first:])
		}
	}
	return len(w.requests) > 0
}

// shrink gives back the memory of requests that have run.
func (in *inbox) shrink() {
	rest := in.buffer[in.taken:]
	switch {
	case len(rest) == 0:
		in.releaseWorkspace()
	case in.taken > 0 && cap(in.buffer) > 4*smallBuffer && len(rest) < smallBuffer:
		in.buffer, in.taken, in.words, in.requests = append(make([]byte, 0, smallBuffer), rest...), 0, nil, nil
		in.spans = append([]span(nil), in.spans...)
		in.charge.set(in.budget, 0)
	}
}

func (in *inbox) releaseWorkspace() {
	w := in.workspace
	if w != nil && cap(w.buffer) == smallBuffer && max(cap(w.spans), cap(w.words)) <= pooledWords {
		*w = workspace{
			framer: framer{spans: w.spans[:0]},
			buffer: w.buffer[:0], words: w.words[:0], requests: w.requests[:0],
		}
		workspaces.Put(w)
	}
	in.workspace = nil
	in.charge.set(in.budget, 0)
}

func (in *inbox) release() {
	in.releaseWorkspace()
	in.backlog = nil
	in.backlogCharge.set(in.budget, 0)
}
