package keyspace

// A Span chooses bytes of a string, given its length: those from one offset up to, but not including, another.
type Span func(length int64) (from, to int64)

// Between is the Span of a range as Redis writes it: both ends are included, and -1 is the last.
func Between(start, end int64) Span {
	return func(length int64) (from, to int64) {
		place := func(index int64) int64 {
			if index < 0 {
				return max(0, index+length)
			}
			return index
		}
		from, to = place(start), min(place(end), length-1)+1
		if from >= to || start < 0 && start > end {
			return 0, 0
		}
		return from, to
	}
}

func whole(length int64) (from, to int64) { return 0, length }

// HasText reports whether a record is one that the commands on strings take.
func (tx *Tx) HasText(record Record) bool {
	return record.Kind <= String || record.IsBitmap || tx.k.types[record.Kind].Text != nil
}

// Text is the string that a key's record, which HasText, passes for. A bitmap that is too long fails the Tx.
func (tx *Tx) Text(name []byte, record Record) []byte {
	switch rules := &tx.k.types[record.Kind]; {
	case record.IsBitmap:
		return rules.BitmapText(tx, name, record, whole)
	case rules.Text != nil:
		return rules.Text(tx, name, record)
	}
	return record.Value
}

// TextIn is a part of the Text. It copies no more of a bitmap than that.
func (tx *Tx) TextIn(name []byte, record Record, span Span) []byte {
	if record.IsBitmap {
		return tx.k.types[record.Kind].BitmapText(tx, name, record, span)
	}
	text := tx.Text(name, record)
	from, to := span(int64(len(text)))
	return text[from:to]
}

// TextLen is the length of the Text.
func (tx *Tx) TextLen(name []byte, record Record) (length int64) {
	tx.TextIn(name, record, func(all int64) (from, to int64) {
		length = all
		return 0, 0
	})
	return length
}
