package rule

// keywordFilter is a Bloom filter of a schema's keys. The rules ask each schema for dozens of
// keywords, of which a usual one has two or three, and a bit is much cheaper to test than a map.
type keywordFilter uint64

func filterOf(schema map[string]any) (filter keywordFilter) {
	for keyword := range schema {
		filter |= bitOf(keyword)
	}
	return filter
}

// bitOf gives everyday keywords such as "type" bits that the rare ones do not have. A shared bit costs only time.
func bitOf(keyword string) keywordFilter {
	if keyword == "" {
		return 1
	}
	first, last := uint(keyword[0]), uint(keyword[len(keyword)-1])
	return 1 << ((first + 4*last + 13*uint(len(keyword))) % 64)
}

// get returns s.value[keyword].
func (s *subschema) get(keyword string) any {
	if s.keywords&bitOf(keyword) == 0 {
		return nil
	}
	return s.value[keyword]
}

// has reports whether the keyword is there, even as null.
func (s *subschema) has(keyword string) bool {
	if s.keywords&bitOf(keyword) == 0 {
		return false
	}
	_, ok := s.value[keyword]
	return ok
}
