package strictjson

// A container is the place of an object's first key in Reader.keys, or one of these.
const inArray, atTop = -1, -2

// Skip checks the next value. Nearly all bytes pass here, and a call for each value would take a third longer.
//
//nolint:gocyclo // it is the grammar of JSON, in one loop
func (r *Reader) Skip() error {
	text, at := r.text, r.at
	outer, container, expectsKey := make([]int, 0, 32), atTop, false
	for uint(at) < uint(len(text)) {
		switch b := text[at]; {
		case b == '"':
			start := at
			at = skipPlain(text, at+1)
			isPlain := byteAt(text, at) == '"'
			if isPlain {
				at++
			} else {
				at = skipRestOfString(text, at)
			}
			if !expectsKey {
				break
			}
			colon := skipSpace(text, at)
			if byteAt(text, colon) != ':' {
				return ErrSyntax
			}
			if key := text[start+1 : at-1]; isPlain && len(key) < 8 && cap(key) >= 8 {
				r.keys = append(r.keys, shortFingerprint(key))
			} else if isPlain {
				r.keys = append(r.keys, fingerprint(key))
			} else {
				r.keys = append(r.keys, fingerprint(unquote(text[start:at])))
			}
			at, expectsKey = colon+1, false
			continue
		case b <= ' ' && isSpace[b]:
			at++
			continue
		case expectsKey:
			return ErrSyntax
		case b == '{' || b == '[':
			if r.depth+len(outer) >= maxDepth {
				return ErrTooDeep
			}
			at = skipSpace(text, at+1)
			if closing := b + 2; byteAt(text, at) == closing {
				at++
				break
			}
			outer = append(outer, container)
			container, expectsKey = inArray, b == '{'
			if expectsKey {
				container = len(r.keys)
			}
			continue
		case b == 't':
			at = skipLiteral(text, at, "true")
		case b == 'f':
			at = skipLiteral(text, at, "false")
		case b == 'n':
			at = skipLiteral(text, at, "null")
		default:
			at = skipNumber(text, at)
		}

		// A value has ended, and perhaps its containers with it.
		for ; container != atTop && byteAt(text, at) != ','; at++ {
			switch b := byteAt(text, at); {
			case isSpace[b]:
				continue
			case b == '}' && container != inArray:
				if hasRepeat(r.keys[container:]) {
					return ErrKeyTwice
				}
				r.keys = r.keys[:container]
			case b != ']' || container != inArray:
				return ErrSyntax
			}
			container, outer = outer[len(outer)-1], outer[:len(outer)-1]
		}
		if at == failed {
			return ErrSyntax
		}
		if container == atTop {
			r.at = at
			return nil
		}
		at, expectsKey = at+1, container != inArray
	}
	return ErrSyntax
}
