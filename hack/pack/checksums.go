package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// checksums writes what sha256sum would, which macOS lacks.
func checksums(paths []string) ([]byte, error) {
	var out []byte
	for _, path := range slices.Sorted(slices.Values(paths)) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		out = fmt.Appendf(out, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
	}
	return out, nil
}
