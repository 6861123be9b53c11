package main

import (
	"os"
	"path/filepath"
)

// archive packs a program with its licence and its other names, in the format that the archive's name asks for.
func archive(name, licensePath, programPath string, aliases []string) ([]byte, error) {
	license, err := os.ReadFile(licensePath)
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(programPath)
	if err != nil {
		return nil, err
	}
	base := filepath.Base(programPath)
	entries := []entry{{name: "LICENSE", mode: 0o644, content: license}, {name: base, mode: 0o755, content: program}}
	for _, alias := range aliases {
		entries = append(entries, entry{name: alias + filepath.Ext(base), mode: 0o755, content: program, aliasOf: base})
	}
	if filepath.Ext(name) == ".zip" {
		return asZip(entries)
	}
	plain, err := asTar(entries)
	if err != nil {
		return nil, err
	}
	return gzipped(plain)
}
