package jsonscan

import "math/bits"

// blockBytes are looked at together. A mask has one bit for each of them, the lowest for the first.
const blockBytes = 64

// skipBlocks starts outside a string. It stops before a backslash, before the byte at which the cursor gets lost or
// the depth falls to floor, and in a long string, for which there is a faster way.
func (c *Cursor) skipBlocks(p []byte, floor int) (at int) {
	for ; at+blockBytes <= len(p); at += blockBytes {
		quotes, opening, closing, separators, foreign, backslashes := classify((*[blockBytes]byte)(p[at:]))
		if c.InString && quotes == 0 {
			break
		}
		quoted := prefixParity(quotes) ^ -bitOf(c.InString)
		opening, closing = opening&^quoted, closing&^quoted
		mayStart := separators<<1 | bitOf(!c.InWord)
		stops := backslashes | foreign&^quoted | quotes&quoted&^mayStart | reaching(c.Depth-floor, opening, closing)

		skipped := (stops - 1) &^ stops
		c.Depth += bits.OnesCount64(opening&skipped) - bits.OnesCount64(closing&skipped)
		if last := skipped &^ (skipped >> 1); last != 0 {
			c.InString, c.InWord = quoted&last != 0, separators&last == 0
		}
		if stops != 0 {
			return at + bits.TrailingZeros64(stops)
		}
	}
	return at
}

func bitOf(isSet bool) uint64 {
	if isSet {
		return 1
	}
	return 0
}

// prefixParity sets each bit up to which an odd number are set.
func prefixParity(mask uint64) uint64 {
	mask ^= mask << 1
	mask ^= mask << 2
	mask ^= mask << 4
	mask ^= mask << 8
	mask ^= mask << 16
	return mask ^ mask<<32
}

// reaching returns the bit of the bracket that closes so many levels, or zero.
func reaching(levels int, opening, closing uint64) uint64 {
	for ; bits.OnesCount64(closing) >= levels && closing != 0; closing &= closing - 1 {
		levels--
		if first := closing & -closing; levels+bits.OnesCount64(opening&(first-1)) == 0 {
			return first
		}
	}
	return 0
}

// classify returns the masks of a block. Separators are the bytes that may precede a string, and foreign ones start
// a comment or a string that JSON lacks.
func classify(block *[blockBytes]byte) (quotes, opening, closing, separators, foreign, backslashes uint64) {
	b0, b1, b2, b3 := wordAt(block[0:]), wordAt(block[8:]), wordAt(block[16:]), wordAt(block[24:])
	b4, b5, b6, b7 := wordAt(block[32:]), wordAt(block[40:]), wordAt(block[48:]), wordAt(block[56:])
	// Transposing the bytes, and then their bits, leaves in each word one bit of all 64 bytes.
	const halves, quarters, eighths = 0x00000000ffffffff, 0x0000ffff0000ffff, 0x00ff00ff00ff00ff
	b0, b4, b1, b5 = swap(b0, b4, b1, b5, 32, halves)
	b2, b6, b3, b7 = swap(b2, b6, b3, b7, 32, halves)
	b0, b2, b1, b3 = swap(b0, b2, b1, b3, 16, quarters)
	b0, b1, b2, b3 = swap(b0, b1, b2, b3, 8, eighths)
	b0, b2, b1, b3 = swap(b0, b2, b1, b3, 2, 0x33*ones)
	b0, b1, b2, b3 = swap(b0, b1, b2, b3, 1, 0x55*ones)
	b4, b6, b5, b7 = swap(b4, b6, b5, b7, 16, quarters)
	b4, b5, b6, b7 = swap(b4, b5, b6, b7, 8, eighths)
	b4, b6, b5, b7 = swap(b4, b6, b5, b7, 2, 0x33*ones)
	b4, b5, b6, b7 = swap(b4, b5, b6, b7, 1, 0x55*ones)
	b0, b4, b1, b5 = swap(b0, b4, b1, b5, 4, 0x0f*ones)
	b2, b6, b3, b7 = swap(b2, b6, b3, b7, 4, 0x0f*ones)

	// These are the rows of the ASCII table.
	row0, row2, row3 := ^(b7 | b6 | b5 | b4), ^(b7|b6|b4)&b5, ^(b7|b6)&b5&b4
	rows5And7 := ^b7 & b6 & b4
	columnC := b3 & b2 &^ (b1 | b0)
	quotes = row2 & b1 &^ (b3 | b2 | b0)                 // 22
	opening = rows5And7 & b3 & b1 & b0 &^ b2             // 5B and 7B
	closing = rows5And7 & b3 & b2 & b0 &^ b1             // 5D and 7D
	backslashes = rows5And7 & columnC &^ b5              // 5C
	foreign = row2 & b1 & b0 & (b2 | ^b3)                // 23, 27 and 2F
	separators = opening | row2&(columnC|^(b3|b2|b1|b0)) // 2C and 20
	separators |= (row0 | row3) & b3 & b1 &^ (b2 | b0)   // 0A and 3A
	separators |= row0 & b3 & b0 &^ b1                   // 09 and 0D
	return quotes, opening, closing, separators, foreign, backslashes
}

// swap exchanges the bits of b that a mask picks with those of a that stand further up, and likewise for d and c.
func swap(a, b, c, d uint64, shift uint, mask uint64) (_, _, _, _ uint64) {
	first, second := (a>>shift^b)&mask, (c>>shift^d)&mask
	return a ^ first<<shift, b ^ first, c ^ second<<shift, d ^ second
}
