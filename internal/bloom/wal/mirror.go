package wal

// A Mirror is another filter that gets a filter's adds, for as long as it has the Name.
type Mirror struct {
	// ID is 0 once that is over.
	ID   ID
	Name []byte
}

// Mirror is nil if the filter has never had one.
func (f *Filter) Mirror() *Mirror { return f.mirror.Load() }

// SetMirror stores and logs the Mirror. The caller holds the filter's lock.
func (f *Filter) SetMirror(m Mirror) {
	f.mirror.Store(&m)
	f.record(appendMirror(nil, &m))
}
