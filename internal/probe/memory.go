package probe

// Memory is what probes have shown. It is stored with the catalog, so its JSON form is a stored format.
type Memory struct {
	// Outcomes are keyed by Target.key.
	Outcomes map[string]Outcome `json:"outcomes,omitempty"`
	Traits   Traits             `json:"traits,omitzero"`
	// StandardPassed says which wrong standard header passed, if any.
	StandardPassed string `json:"standardPassed,omitempty"`
	// LegacyVersion is the older version that initialize opened, if any.
	LegacyVersion string `json:"legacyVersion,omitempty"`
}

// Outcome is what the probe of one tool showed. With nothing but Endpoint set, all its headers are enforced.
type Outcome struct {
	// Endpoint is a hash of the URL at which it was seen.
	Endpoint       string      `json:"endpoint"`
	Passed         []PassedLie `json:"passed,omitempty"`
	HonestRejected bool        `json:"honestRejected,omitzero"`
	// Unverified says why the headers that are not in Passed have no verdict.
	Unverified string `json:"unverified,omitempty"`
	// live holds for a real call, after which a passed lie is no longer in doubt.
	live bool
	// orphan replaces the server's trait after a real call.
	orphan Treatment
}

func (o Outcome) enforced() bool {
	return len(o.Passed) == 0 && !o.HonestRejected && o.Unverified == ""
}

func (o Outcome) name() string {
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

// Traits are tried on one tool and apply to all.
type Traits struct {
	// Orphan is how a header for an absent argument is treated; empty until tried.
	Orphan           Treatment `json:"orphan,omitempty"`
	RepeatedAccepted bool      `json:"repeatedAccepted,omitzero"`
}

// Treatment is what a server did with a lie.
type Treatment string

// The treatments.
const (
	Refused  Treatment = "Refused"
	Accepted Treatment = "Accepted"
	Unclear  Treatment = "Unclear"
)
