package mcptest

import (
	"encoding/hex"
	"math/rand/v2"
)

// Noise returns a seeded source of random hexadecimal text, for tests of size limits that compression must not defeat.
func Noise() func(length int) string {
	source := rand.NewChaCha8([32]byte{})
	return func(length int) string {
		raw := make([]byte, length/2)
		_, _ = source.Read(raw)
		return hex.EncodeToString(raw)
	}
}
