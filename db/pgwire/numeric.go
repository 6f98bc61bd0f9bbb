package pgwire

import (
	"bytes"
	"encoding/binary"
)

// A binary numeric is a header of four 16-bit words, followed by one word for each group of four decimal digits.
// The groups are aligned on the decimal point, so 12345.6 has the groups 0001, 2345 and 6000. The header holds the
// number of groups, the power of 10,000 of the first group, the sign, and the number of decimals to display.
const (
	headerWords = 4

	// These are the signs of an ordinary number. NaN and the infinities have others.
	positive = 0x0000
	negative = 0x4000
)

// NotANumber is what [AppendNumeric] appends for NaN, for infinity, and for a number with more than 20 digits on
// either side of the point. PostgreSQL allows 131,072 digits, which no amount has and which would be slow to write.
const NotANumber = "NaN"

// WriteNumeric writes a decimal number such as "-12.5", to be displayed with at least scale decimals. Empty text is
// NULL.
func (b *Buffer) WriteNumeric(text []byte, scale uint8) {
	if len(text) == 0 {
		b.WriteNull()
		return
	}
	var sign uint16
	if text[0] == '-' {
		sign, text = negative, text[1:]
	}
	integerDigits, decimals := text, text[:0]
	if point := bytes.IndexByte(text, '.'); point >= 0 {
		integerDigits, decimals = text[:point], text[point+1:]
	}
	integerGroupCount := (len(integerDigits) + 3) / 4
	groupCount := integerGroupCount + (len(decimals)+3)/4

	b.appendUint32(uint32(2 * (headerWords + groupCount)))
	b.appendUint16(uint16(groupCount))
	b.appendUint16(uint16(integerGroupCount - 1))
	b.appendUint16(sign)
	b.appendUint16(uint16(max(int(scale), len(decimals))))
	for end := len(integerDigits) - 4*(integerGroupCount-1); end <= len(integerDigits); end += 4 {
		b.appendUint16(parseDigitGroup(integerDigits, end-4))
	}
	for start := 0; start < len(decimals); start += 4 {
		b.appendUint16(parseDigitGroup(decimals, start))
	}
}

// parseDigitGroup returns the four digits from index start as a number. Positions outside digits count as 0.
func parseDigitGroup(digits []byte, start int) (n uint16) {
	for i := start; i < start+4; i++ {
		n *= 10
		if i >= 0 && i < len(digits) {
			n += uint16(digits[i] - '0')
		}
	}
	return n
}

// AppendNumeric appends the shortest decimal form of a numeric to text, or nothing if the numeric is nil (NULL).
// The numeric must be as the server sends it: with no length prefix, and no group of zeros at either end.
func AppendNumeric(text, numeric []byte) []byte {
	if numeric == nil {
		return text
	}
	word := func(i int) int { return int(int16(binary.BigEndian.Uint16(numeric[2*i:]))) }
	// first and last are the powers of 10,000 of the first and the last group.
	groupCount, first, sign := word(0), word(1), word(2)
	last := first - (len(numeric)/2 - headerWords) + 1
	switch {
	case sign != positive && sign != negative, first > 4, last < -5:
		return append(text, NotANumber...)
	case groupCount == 0:
		return append(text, '0')
	case sign == negative:
		text = append(text, '-')
	}

	var buffer [20 + 1 + 20]byte
	digits := buffer[:0]
	for power := max(first, 0); power >= min(last, 0); power-- {
		n := 0
		if power <= first && power >= last {
			n = word(headerWords + first - power)
		}
		if power == -1 {
			digits = append(digits, '.')
		}
		digits = append(digits, byte('0'+n/1000), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
	}
	// The outer groups are padded with zeros, which the shortest form omits.
	for len(digits) > 1 && digits[0] == '0' && digits[1] != '.' {
		digits = digits[1:]
	}
	for last < 0 && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	return append(text, digits...)
}
