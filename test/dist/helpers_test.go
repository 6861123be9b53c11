//go:build dist

package dist

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.2000s", part, text)
		}
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return content
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal(text, &value))
	return value
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	// The variables of the make that runs this test must not reach another.
	command.Dir, command.Env = dir, append(os.Environ(), "MAKEFLAGS=")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func unpack(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	if filepath.Ext(archive) != ".zip" {
		run(t, dir, "tar", "-xpf", archive)
		return dir
	}
	reader, err := zip.OpenReader(archive)
	check(t, err)
	check(t, os.CopyFS(dir, reader))
	check(t, reader.Close())
	return dir
}
