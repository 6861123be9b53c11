package main

import (
	"encoding/pem"
	"os"
	"path/filepath"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// layer returns the image's whole file system as a tar, with the programs at its root.
func layer(licensePath string, programPaths []string) ([]byte, error) {
	license, err := os.ReadFile(licensePath)
	if err != nil {
		return nil, err
	}
	entries := []entry{
		{name: "LICENSE", mode: 0o644, content: license},
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots()},
	}
	for _, path := range programPaths {
		program, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{name: filepath.Base(path), mode: 0o755, content: program})
	}
	return asTar(entries)
}

// roots returns Mozilla's CA roots as go.mod pins them.
// The host's would differ between builds, and may hold private CAs.
func roots() []byte {
	var out []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is distrusted from some date on, so such a root is left out.
		if root.Constraint == nil {
			out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return out
}
