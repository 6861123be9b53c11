package callrule

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// choice says whether the nulls of a field count as absent, or for how many of some fields they do.
type choice struct {
	isMade bool
	absent int

	// id is that of a field. countedBy is the count that has been chosen for it and others, if there is one.
	id        uint32
	countedBy *choice

	// fields are those of a count. least and most are what the choices for single ones leave possible.
	fields      []*choice
	least, most int
}

func (c *choice) set(absent int) {
	if !c.isMade && c.fields != nil {
		c.least, c.most = c.absentRange()
		c.link(c)
	}
	c.tally(-1)
	c.isMade, c.absent = true, absent
	c.tally(1)
}

func (c *choice) unset() {
	c.tally(-1)
	c.link(nil)
	c.isMade = false
}

func (c *choice) link(count *choice) {
	for _, field := range c.fields {
		field.countedBy = count
	}
}

// tally adds the choice for a field to its count, or takes it off.
func (c *choice) tally(sign int) {
	if c.isMade && c.countedBy != nil {
		c.countedBy.least += sign * c.absent
		c.countedBy.most -= sign * (1 - c.absent)
	}
}

func (c *choice) absentRange() (least, most int) {
	for _, field := range c.fields {
		switch {
		case !field.isMade:
			most++
		case field.absent == 1:
			least, most = least+1, most+1
		}
	}
	return least, most
}

// isAbsent takes the choice for a field, or nil for a member that is not null.
func (c *call) isAbsent(field *choice) bool {
	if field == nil {
		return false
	}
	least, most := 0, 1
	switch count := field.countedBy; {
	case count == nil:
	case count.absent == count.least:
		most = 0
	case count.absent == count.most:
		least = 1
	}
	return c.choose(field, least, most) == 1
}

// countOf returns the same choice for the same fields. It spares an expression that asks for a size one for each.
func (c *call) countOf(fields []*choice) *choice {
	slices.SortFunc(fields, func(a, b *choice) int { return cmp.Compare(a.id, b.id) })
	var key []byte
	for _, field := range fields {
		key = binary.LittleEndian.AppendUint32(key, field.id)
	}
	if c.counts == nil {
		c.counts = map[string]*choice{}
	}
	if c.counts[string(key)] == nil {
		c.counts[string(key)] = &choice{fields: fields}
	}
	return c.counts[string(key)]
}

// countAbsent returns for how many of a count's fields the nulls are absent.
func (c *call) countAbsent(count *choice) (absent int) {
	isCounted := func(field *choice) bool { return field.countedBy != nil }
	switch {
	case count.isMade:
		return count.absent
	case len(count.fields) >= maxReadings:
		c.doubt = cmp.Or[error](c.doubt, errManyNulls)
		return 0
	case !slices.ContainsFunc(count.fields, isCounted):
		least, most := count.absentRange()
		return c.choose(count, least, most)
	}
	// Two counts that share a field could contradict each other.
	for _, field := range count.fields {
		if c.isAbsent(field) {
			absent++
		}
	}
	return absent
}
