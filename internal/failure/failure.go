// Package failure holds the errors that end a check: a stable reason, and a message with the next step.
package failure

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Reason is a condition reason. Users alert on these, so they never change.
type Reason string

// Why a backend was not reached.
const (
	AddressDenied      Reason = "AddressDenied"
	DNSFailed          Reason = "DNSFailed"
	ConnectionRefused  Reason = "ConnectionRefused"
	ConnectionFailed   Reason = "ConnectionFailed"
	NoReadyPods        Reason = "NoReadyPods"
	TLSFailed          Reason = "TLSFailed"
	Timeout            Reason = "Timeout"
	SecretRefused      Reason = "SecretRefused"
	InvalidCredential  Reason = "InvalidCredential"
	TokenRequestFailed Reason = "TokenRequestFailed"
	LookupFailed       Reason = "LookupFailed"
)

// Why its answer was no listing.
const (
	Unauthorized        Reason = "Unauthorized"
	Forbidden           Reason = "Forbidden"
	NotFound            Reason = "NotFound"
	HostNotAllowed      Reason = "HostNotAllowed"
	RateLimited         Reason = "RateLimited"
	ServerError         Reason = "ServerError"
	Redirected          Reason = "Redirected"
	LoginPage           Reason = "LoginPage"
	NotMCP              Reason = "NotMCP"
	UnsupportedProtocol Reason = "UnsupportedProtocol"
	NoToolsCapability   Reason = "NoToolsCapability"
	SessionLost         Reason = "SessionLost"
	RequestRejected     Reason = "RequestRejected"
	CursorLoop          Reason = "CursorLoop"
	TooManyTools        Reason = "TooManyTools"
	TooManyPages        Reason = "TooManyPages"
	ListingTooLarge     Reason = "ListingTooLarge"
	ListingTooDeep      Reason = "ListingTooDeep"
)

// Why nothing was asked of it.
const (
	// InvalidInput is a file, a flag or a URL that cannot be used.
	InvalidInput  Reason = "InvalidInput"
	InternalError Reason = "InternalError"
	// MeshSidecar is why no pod is dialled.
	MeshSidecar Reason = "MeshSidecar"
)

// Error is a failure whose message is safe to show.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// RetryAfter is how long the server asked to be left alone.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// MayBeStray reports whether the failure may be over by the next request, and is cheap to try again.
func (e *Error) MayBeStray() bool {
	return !slices.Contains([]Reason{
		Timeout, AddressDenied, SecretRefused, InvalidCredential, TooManyTools, TooManyPages, ListingTooLarge,
		InvalidInput, InternalError, MeshSidecar,
	}, e.Reason)
}

// New builds a failure. Text from a backend must be redacted and escaped already.
func New(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// From returns the failure inside err, or an InvalidInput with its text.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Reason: InvalidInput, Message: err.Error()}
}

// Is reports whether err is a failure with one of the reasons.
func Is(err error, reasons ...Reason) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(reasons, known.Reason)
}
