package canonical

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// BlankDigest stands in a ConfigMap while it is hashed, since no file can hold its own hash.
var BlankDigest = "sha256:" + strings.Repeat("0", 64)

// HashConfigMap is a stored format: for each key in order, data before binaryData, "KEY LENGTH\n" and the value.
func HashConfigMap(data map[string]string, binaryData map[string][]byte) string {
	sum := sha256.New()
	// The buffer spares a copy of each string. Writing to a hash cannot fail.
	buffered := bufio.NewWriterSize(sum, 1<<10)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		fmt.Fprintf(buffered, "%s %d\n", key, len(data[key]))
		_, _ = buffered.WriteString(data[key])
	}
	for _, key := range slices.Sorted(maps.Keys(binaryData)) {
		fmt.Fprintf(buffered, "%s %d\n", key, len(binaryData[key]))
		_, _ = buffered.Write(binaryData[key])
	}
	_ = buffered.Flush()
	return "sha256:" + hex.EncodeToString(sum.Sum(nil))
}

// HoldsOwnDigest reports whether the text under a key of data holds the digest, and the ConfigMap hashes to it.
func HoldsOwnDigest(data map[string]string, binaryData map[string][]byte, key, digest string) bool {
	if digest == "" || !strings.Contains(data[key], digest) {
		return false
	}
	blanked := maps.Clone(data)
	blanked[key] = strings.Replace(data[key], digest, BlankDigest, 1)
	return HashConfigMap(blanked, binaryData) == digest
}
