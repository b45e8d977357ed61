package command

import (
	"encoding/binary"
	"math/bits"
)

// Decimal writes a number as a bulk string of digits. It is Text(strconv.FormatUint(n, 10))
// made faster, since spelling an ID costs more than making it.
func (r *Reply) Decimal(n uint64) {
	const (
		headerRoom = 8
		digitRoom  = 24
		zeros      = 0x3030303030303030
	)
	var text [headerRoom + digitRoom + 2]byte
	groups := [3]uint64{eightDigits(n / 1e16), eightDigits(n / 1e8 % 1e8), eightDigits(n % 1e8)}
	length := 1
	for i := len(groups) - 1; i >= 0; i-- {
		binary.LittleEndian.PutUint64(text[headerRoom+8*i:], groups[i]+zeros)
		if groups[i] != 0 {
			length = digitRoom - 8*i - bits.TrailingZeros64(groups[i])/8
		}
	}
	text[len(text)-2], text[len(text)-1] = '\r', '\n'

	start := headerRoom + digitRoom - length - len("$0\r\n")
	text[start+1], text[start+2], text[start+3] = '0'+byte(length%10), '\r', '\n'
	if length >= 10 {
		text[start] = '0' + byte(length/10)
		start--
	}
	text[start] = '$'
	r.Buffer = append(r.Buffer, text[start:]...)
}

// eightDigits spreads a number below 1e8 over the bytes of a word, first digit
// lowest. Each step splits every part in two at once, dividing by multiplying.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	high := fours * 10486 >> 20 & 0x0000007f0000007f // each part / 100
	twos := high | (fours-high*100)<<16
	high = twos * 103 >> 10 & 0x000f000f000f000f // each part / 10
	return high | (twos-high*10)<<8
}
