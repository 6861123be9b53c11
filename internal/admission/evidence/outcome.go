package evidence

import (
	"slices"
	"time"
)

// Outcome is what the probe of one tool showed. With nothing but Endpoint set, all its headers are enforced.
// Its JSON form is a stored format.
type Outcome struct {
	// Endpoint is a hash of the URL at which it was seen.
	Endpoint       string      `json:"endpoint"`
	Passed         []PassedLie `json:"passed,omitempty"`
	HonestRejected bool        `json:"honestRejected,omitzero"`
	// Unverified says why the headers that are not in Passed have no verdict, and Fix may say what to do.
	Unverified string `json:"unverified,omitempty"`
	Fix        string `json:"fix,omitempty"`

	// Mixed is true if one lie both passed and was refused, so that replicas differ.
	Mixed bool `json:"-"`
	// Live is true for a real call, after which a passed lie is no longer in doubt.
	Live bool `json:"-"`
	// Orphan replaces the server's trait after a real call.
	Orphan Treatment `json:"-"`
}

func (o Outcome) enforced() bool { return len(o.Passed) == 0 && o.isConclusive() }

// isConclusive reports whether the headers that are not in Passed were shown to be enforced.
func (o Outcome) isConclusive() bool { return !o.HonestRejected && o.Unverified == "" }

// HasPassed reports whether a lie about a header has passed.
func (o Outcome) HasPassed(header string) bool {
	return slices.ContainsFunc(o.Passed, func(lie PassedLie) bool { return lie.Header == header })
}

// Name is the label of the outcome in metrics.
func (o Outcome) Name() string {
	switch {
	case len(o.Passed) > 0:
		return "not_enforced"
	case o.HonestRejected:
		return "honest_rejected"
	case o.Unverified != "":
		return "unverified"
	}
	return "enforced"
}

// PassedLie is a lie about a header that the server let through.
type PassedLie struct {
	Header string `json:"header"`
	Lie    string `json:"lie"`
}

// WithPassed adds lies about headers that have none yet.
func WithPassed(known []PassedLie, more ...PassedLie) []PassedLie {
	for _, lie := range more {
		if !(Outcome{Passed: known}).HasPassed(lie.Header) {
			known = append(slices.Clip(known), lie)
		}
	}
	return known
}

// refusalsToForget is how many lies in a row must be refused once one has passed. A
// replica in ten that does not enforce escapes that many about once in a thousand rounds.
const refusalsToForget = 64

// dated is an outcome, with the round and the revision of the server that it is from.
type dated struct {
	Outcome
	round    int
	revision string
	// replica is where it was seen, or "" if it is from before a restart or has expired.
	replica string
	// missingSince is set while its tool is not listed.
	missingSince time.Time
}

// serverFact is what came of a lie that names no real tool.
type serverFact struct {
	// passed is empty if the lie was refused. For initialize, it is the version that was opened.
	passed string
	// round is zero while nothing shows that the lie is refused.
	round int
}
