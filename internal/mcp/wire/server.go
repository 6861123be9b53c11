package wire

// Server is what a server says of itself.
type Server struct {
	ProtocolVersion string
	// Info is redacted, escaped and bounded.
	Info Implementation
	// AnnouncesChanges is true if subscriptions/listen will tell of a changed list.
	AnnouncesChanges bool
	// IsBehindGuard is true if its reply has come through a guard.
	IsBehindGuard bool
	// Withheld are the client capabilities that the server has refused.
	Withheld Withheld
}

// Implementation names a client or a server.
type Implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Withheld is a set of client capabilities that are not declared. The zero value declares all.
type Withheld uint8
